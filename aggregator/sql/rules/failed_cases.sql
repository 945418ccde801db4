-- One row for each test that has hung or crashed, and has not passed since. A night on which the
-- device was busy or away changes nothing.
CREATE TABLE failed_cases AS
WITH passes AS NOT MATERIALIZED (
    SELECT device_id, source, case_id, impl, status, place, trusted_at FROM last_results
    WHERE is_current OR status = 'read'
    UNION ALL
    SELECT device_id, 'fleetbench', NULL, NULL, 'ok', verified_place, last_verified_at
    FROM retested_imports
),
unanswered AS (
    FROM failed_results AS failed
    WHERE failed.status <> 'wrong' AND NOT EXISTS (
        FROM passes AS pass
        -- Time counts too, since a run that is resumed adds later results at an early place.
        WHERE pass.device_id = failed.device_id AND pass.place > failed.place
            AND pass.trusted_at >= failed.trusted_at
            AND CASE
                WHEN failed.source = 'fleetbench' AND pass.source <> 'fleetbench' THEN false
                -- Every case reads the sensors too. A reading ends only a failed reading.
                WHEN is_passive(failed.op) THEN true
                WHEN pass.status = 'read' THEN false
                -- We cannot run another tool's case, so any pass of ours stands in for it.
                WHEN failed.source <> 'fleetbench' AND pass.source = 'fleetbench' THEN true
                -- These are faults of the whole device, so a pass of any case ends them.
                WHEN reason_code IN ('setup', 'driver', 'unkillable') OR sku IS NULL THEN true
                WHEN failed.source <> 'fleetbench' AND dtype IS NULL THEN true
                ELSE pass.case_id = failed.case_id AND pass.impl = failed.impl
            END
    )
),
latest_failures AS (
    SELECT
        *,
        count(*) OVER test AS times,
        arg_min(measured_at, place) OVER test AS since,
        bool_or(reason_code IN ('hang', 'unkillable')) OVER test AS has_hung
    FROM unanswered
    WINDOW test AS (PARTITION BY device_id, case_id, impl)
    QUALIFY place = max(place) OVER test
)
SELECT
    'failure' AS kind, 'fail' AS severity,
    CASE
        -- A job may starve the reader, or its container lose the cards. Only hangs blame the GPU.
        WHEN is_passive(op) AND reason_code <> 'setup' AND NOT (has_hung AND times > 1)
            THEN 'retest'
        WHEN reason_code = 'driver' THEN 'reset'
        WHEN reason_code = 'setup' OR sku IS NULL THEN 'configure'
        WHEN has_hung THEN 'reset'
        WHEN times > 1 THEN 'inspect'
        ELSE 'retest'
    END AS action,
    if(reason_code = 'unkillable', reason_code, status) AS cause_code,
    concat_ws(
        '; ', concat_ws(': ', status, reason),
        if(reason_code = 'driver', 'reboot the node, which loads the driver afresh', NULL)
    ) AS cause,
    device_id, comparison_key, run_id, measured_at, since, times AS samples
FROM latest_failures;
