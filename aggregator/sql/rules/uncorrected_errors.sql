-- One row for each device with an uncorrected ECC error since it last passed the memory test. The
-- card's own counters show the errors that came between runs.
CREATE TABLE uncorrected_errors AS
WITH rises AS (
    SELECT
        device_id, run_id, place, measured_at,
        greatest(
            ecc_uncorrected,
            -- Errors from before fleetbench first saw the card count only since the driver loaded.
            ecc_uncorrected_lifetime - coalesce(
                lag(ecc_uncorrected_lifetime IGNORE NULLS) OVER in_time,
                ecc_uncorrected_lifetime_at_start
            ),
            ecc_uncorrected_since_load
                - coalesce(lag(ecc_uncorrected_since_load IGNORE NULLS) OVER in_time, 0)
        ) AS errors,
        row_number() OVER in_time = 1 AND coalesce(ecc_uncorrected, 0) = 0 AS is_from_before
    FROM health_history
    WINDOW in_time AS (PARTITION BY device_id ORDER BY place)
),
events AS (
    SELECT *, count(*) OVER (PARTITION BY device_id) AS runs FROM rises WHERE errors > 0
)
SELECT
    'health' AS kind, 'fail' AS severity, if(runs > 1, 'replace', 'reset') AS action,
    'ecc' AS cause_code,
    format('uncorrected ECC errors: {}', sum(errors))
        || if(runs > 1, format('; it has had some in {} runs', runs), '') AS cause,
    device_id, arg_max(run_id, place) AS run_id, arg_max(measured_at, place) AS measured_at,
    arg_min(measured_at, place) AS since, sum(errors) AS observed, 0 AS threshold, runs AS samples,
    -- The gate judges one run alone, where a count that was accepted must not look new.
    bool_and(is_from_before) AS is_state
FROM events LEFT JOIN memory_passes USING (device_id)
WHERE place >= coalesce(passed_place, 0)
GROUP BY device_id, runs;
