-- One row for each device that keeps hanging or crashing, and then passing.
-- Skipped if `troubled_rows` is empty.
CREATE VIEW fails_at_times AS
WITH nights AS (
    SELECT
        device_id, run_id, max(sort_key) AS sort_key, max(measured_at) AS measured_at,
        arg_min(concat_ws(': ', status, reason), measured_at)
            FILTER (is_failed(status) AND status <> 'wrong') AS failure
    FROM troubled_rows
    WHERE NOT is_missing(status) AND NOT EXISTS (
        FROM accepted
        WHERE accepted.device_id = troubled_rows.device_id AND sort_key <= until
            AND kind IN ('failure', 'intermittent') AND rate IS NULL
            AND coalesce(accepted.case_id = troubled_rows.case_id, true)
    )
    GROUP BY device_id, run_id
),
recent AS (
    SELECT
        *,
        row_number() OVER newest_first AS age,
        failure IS NOT NULL AND lag(failure) OVER newest_first IS NULL AS ends_spell
    FROM nights
    WINDOW newest_first AS (PARTITION BY device_id ORDER BY sort_key DESC)
    QUALIFY age <= recent_results()
)
SELECT
    'intermittent' AS kind, 'fail' AS severity, 'inspect' AS action, 'failures' AS cause_code,
    format(
        'failed in {} of its last {} runs; last with {}',
        count(failure), count(*), arg_min(failure, age)
    ) AS cause,
    device_id, count(*) AS samples,
    arg_min(run_id, age) FILTER (failure IS NOT NULL) AS run_id,
    arg_min(measured_at, age) FILTER (failure IS NOT NULL) AS measured_at,
    arg_max(measured_at, age) FILTER (failure IS NOT NULL) AS since
FROM recent
GROUP BY device_id
HAVING count(failure) >= intermittent_results() AND count(*) FILTER (ends_spell) > 1
    AND min(age) FILTER (failure IS NOT NULL) <= recovery_results();
