-- One row for each case in which a device last hung or crashed.
-- Skipped if `troubled_rows` is empty.
CREATE VIEW failed_cases AS
WITH failed AS MATERIALIZED (
    FROM latest WHERE is_failed(status) AND status <> 'wrong'
),
last_passes AS (
    SELECT track, max(sort_key) AS passed_key FROM last_rows
    WHERE status = 'ok' AND track IN (SELECT track FROM failed)
    GROUP BY track
),
spells AS (
    SELECT
        track, count(*) AS times, arg_min(past.measured_at, past.sort_key) AS since
    FROM failed LEFT JOIN last_passes USING (track)
    JOIN troubled_rows AS past USING (device_id, case_id, impl)
    WHERE is_failed(past.status) AND past.sort_key > coalesce(passed_key, -1)
    GROUP BY track
)
SELECT
    'failure' AS kind, 'fail' AS severity,
    CASE
        WHEN sku IS NULL THEN 'configure'  -- the card could not even say what it is
        WHEN status = 'timeout' THEN 'reset'
        WHEN times > 1 THEN 'inspect'
        ELSE 'retest'
    END AS action,
    status AS cause_code, concat_ws(': ', status, reason) AS cause,
    device_id, comparison_key, run_id, measured_at, since, times AS samples
FROM failed JOIN spells USING (track);
