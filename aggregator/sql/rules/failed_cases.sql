-- One row for each test that has hung or crashed, and has not passed since. A night on which the
-- device was busy or away changes nothing.
CREATE TABLE failed_cases AS
WITH test_passes AS (
    SELECT device_id, case_id, impl, place AS passed_place FROM last_results WHERE is_current
),
our_passes AS (
    SELECT device_id, max(last_place) AS our_place FROM device_facts
    WHERE status = 'ok' AND source = 'fleetbench' GROUP BY device_id
    UNION ALL
    SELECT device_id, verified_place FROM retested_imports
),
unanswered AS (
    SELECT failed.*
    FROM failed_results AS failed
    JOIN device_status AS device USING (device_id)
    LEFT JOIN test_passes USING (device_id, case_id, impl)
    LEFT JOIN (SELECT device_id, max(our_place) AS our_place FROM our_passes GROUP BY device_id)
        USING (device_id)
    WHERE failed.status <> 'wrong' AND failed.place > coalesce(CASE
        -- These are faults of the whole device, so a pass of any case ends them.
        WHEN reason_code IN ('setup', 'driver', 'unkillable') THEN verified_place
        WHEN failed.sku IS NULL OR failed.source <> 'fleetbench' AND dtype IS NULL
            THEN verified_place
        -- We cannot run another tool's case, so any pass of ours stands in for it.
        WHEN failed.source <> 'fleetbench' THEN greatest(passed_place, our_place)
        ELSE passed_place
    END, 0)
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
