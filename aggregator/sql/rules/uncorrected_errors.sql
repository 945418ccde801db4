-- One row for each device with an uncorrected ECC error since it was accepted, or passed the memory
-- test. The card's own counts show the errors that came between runs.
-- Skipped if `troubled_rows` is empty.
CREATE VIEW uncorrected_errors AS
WITH rises AS (
    SELECT
        device_id, run_id, measured_at, sort_key,
        greatest(
            ecc_uncorrected,
            -- Errors from before fleetbench first saw the card count only since the driver loaded.
            coalesce(
                ecc_uncorrected_lifetime - lag(ecc_uncorrected_lifetime IGNORE NULLS) OVER in_time,
                0
            ),
            ecc_uncorrected_since_load
                - coalesce(lag(ecc_uncorrected_since_load IGNORE NULLS) OVER in_time, 0)
        ) AS errors
    FROM troubled_rows
    WINDOW in_time AS (PARTITION BY device_id ORDER BY sort_key, measured_at)
),
events AS (
    SELECT *, count(DISTINCT run_id) OVER (PARTITION BY device_id) AS runs
    FROM rises WHERE errors > 0
)
SELECT
    'health' AS kind, 'fail' AS severity, if(runs > 1, 'replace', 'reset') AS action,
    'ecc' AS cause_code, device_id,
    sum(errors) AS observed, 0 AS threshold, runs AS samples,
    format('uncorrected ECC errors: {}', sum(errors))
        || if(runs > 1, format('; it has had some in {} runs', runs), '') AS cause,
    arg_max(run_id, sort_key) AS run_id, arg_max(measured_at, sort_key) AS measured_at,
    arg_min(measured_at, sort_key) AS since
FROM events LEFT JOIN memory_passes USING (device_id)
WHERE sort_key >= coalesce(passed_key, -1)
GROUP BY device_id, runs;
