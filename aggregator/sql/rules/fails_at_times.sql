-- One row for each device that keeps hanging or crashing, and then passing. A failure grows old
-- only by later results of its own test, so runs of other cases do not push it out.
CREATE TABLE fails_at_times AS
WITH failures AS MATERIALIZED (
    SELECT
        device_id, case_id, impl, run_id, place, measured_at,
        concat_ws(': ', status, reason) AS what,
        row_number() OVER (PARTITION BY device_id, case_id, impl ORDER BY place DESC) - 1
            AS later_failures
    FROM failed_results AS failed
    WHERE reason_code IN ('hang', 'crash') AND NOT is_passive(op) AND NOT EXISTS (
        FROM accepted
        WHERE accepted.device_id = failed.device_id AND place <= until_place
            AND kind IN ('failure', 'intermittent') AND observed IS NULL
            AND coalesce(accepted.case_id = failed.case_id, true)
    )
    QUALIFY count(DISTINCT place) OVER (PARTITION BY device_id) >= intermittent_results()
),
passes AS (
    SELECT device_id, case_id, impl, readings.place AS passed_place
    FROM last_results SEMI JOIN failures USING (device_id, case_id, impl)
    JOIN readings USING (series_id)
    WHERE status = 'ok' AND age < recent_results()
),
recent_failures AS (
    SELECT failures.*, count(passed_place) AS later_passes, min(passed_place) AS next_pass
    FROM failures
    LEFT JOIN passes ON passes.device_id = failures.device_id AND passes.case_id = failures.case_id
        AND passes.impl = failures.impl AND passed_place > place
    GROUP BY ALL
    HAVING later_passes + later_failures < recent_results()
)
SELECT
    'intermittent' AS kind, 'fail' AS severity, 'inspect' AS action, 'failures' AS cause_code,
    format(
        'failed in {} of its last {} results; last with {}',
        count(DISTINCT place),
        greatest(count(DISTINCT place), max(later_passes + later_failures) + 1),
        arg_max(what, (place, what))
    ) AS cause,
    device_id, count(DISTINCT place) AS samples,
    arg_max(run_id, place) AS run_id,
    arg_max(measured_at, (place, measured_at)) AS measured_at,
    arg_min(measured_at, (place, measured_at)) AS since
FROM recent_failures
GROUP BY device_id
HAVING samples >= intermittent_results()
    AND min(next_pass) < max(place)  -- it passed in between
    AND min(later_passes) < recovery_results();
