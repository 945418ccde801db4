-- One row for each device with an uncorrected ECC error since it last passed the memory test. The
-- card's own counters show the errors that came between runs.
CREATE TABLE uncorrected_errors AS
WITH rises AS (
    SELECT
        device_id, run_id, turn, is_loaded, measured_at,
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
    WINDOW in_time AS (PARTITION BY device_id ORDER BY turn)
),
-- Hourly readings see one burst of errors in several parts, so those of one day count as one run.
occasions AS (
    SELECT *, if(
        is_loaded, -turn,
        epoch(measured_at - min(measured_at) OVER (PARTITION BY device_id))::BIGINT // 86400
    ) AS occasion
    FROM rises WHERE errors > 0
),
events AS (
    SELECT *, count(DISTINCT occasion) OVER (PARTITION BY device_id) AS runs FROM occasions
)
SELECT
    'health' AS kind, 'fail' AS severity, if(runs > 1, 'replace', 'reset') AS action,
    'ecc' AS cause_code,
    format('uncorrected ECC errors: {}', sum(errors))
        || if(runs > 1, format('; it has had some in {} runs', runs), '') AS cause,
    device_id, arg_max(run_id, turn) AS run_id, arg_max(measured_at, turn) AS measured_at,
    arg_min(measured_at, turn) AS since, sum(errors) AS observed, 0 AS threshold, runs AS samples,
    -- The gate judges one run alone, where a count that was accepted must not look new.
    bool_and(is_from_before) AS is_state
FROM events LEFT JOIN memory_passes USING (device_id)
WHERE turn >= coalesce(passed_turn, 0)
GROUP BY device_id, runs;
