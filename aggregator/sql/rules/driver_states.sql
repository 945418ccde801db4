-- One row for each bad state of a device that its driver last reported. A state ends when it reads
-- clean, and not when it cannot be read.
CREATE TABLE driver_states AS
WITH states (cause_code, threshold, severity, action, words) AS (VALUES
    ('remap_failed', 0, 'fail', 'replace', 'a faulty memory row could not be remapped'),
    ('sram', 0, 'fail', 'replace', 'its SRAM has had more errors than the vendor allows'),
    ('remap_pending', 0, 'fail', 'reset', 'faulty memory stays in use until the next reset'),
    ('recovery', 0, 'fail', 'reset', 'the driver asks for: {1}'),
    ('fabric', 0, 'fail', 'reset', 'it has not joined its fabric ({2}); check the fabric manager'),
    ('sensor_error', 0, 'warn', 'inspect', 'the driver cannot read all of its sensors: {3}'),
    (
        'ecc_lifetime', most_uncorrected_in_a_life(), 'warn', 'none',
        '{0} uncorrected ECC errors in its life'
    ),
    (
        'remapped_rows', most_rows_remapped_for_corrected(), 'warn', 'none',
        '{0} memory rows are remapped for corrected errors'
    ),
    ('no_spare_rows', 0, 'warn', 'none', 'a memory bank has no spare row left')
),
known AS (
    FROM (
        SELECT
            device_id, run_id, turn, measured_at, recovery_action, fabric_state,
            sensor_error AS error_words,
            remap_failed::BIGINT AS remap_failed,
            sram_threshold_exceeded::BIGINT AS sram,
            remap_pending::BIGINT AS remap_pending,
            (recovery_action <> 'none')::BIGINT AS recovery,
            (fabric_state <> 'ready')::BIGINT AS fabric,
            (sensor_error <> 'none')::BIGINT AS sensor_error,
            ecc_uncorrected_lifetime AS ecc_lifetime,
            rows_remapped_for_corrected AS remapped_rows,
            full_banks AS no_spare_rows
        FROM health_history
    ) UNPIVOT (observed FOR cause_code IN (
        remap_failed, sram, remap_pending, recovery, fabric, sensor_error, ecc_lifetime,
        remapped_rows, no_spare_rows
    ))
),
last_clean AS (
    SELECT device_id, cause_code, max(turn) AS clean_turn, arg_max(measured_at, turn) AS clean_at
    FROM known JOIN states USING (cause_code)
    WHERE observed <= threshold
    GROUP BY device_id, cause_code
)
SELECT DISTINCT ON (device_id, cause_code)
    'health' AS kind, severity, action, cause_code,
    format(words, observed, concat(recovery_action), concat(fabric_state), concat(error_words))
        AS cause,
    device_id, run_id, measured_at,
    min(measured_at) OVER (PARTITION BY device_id, cause_code) AS since,
    observed, threshold, true AS is_state, clean_at
FROM known JOIN states USING (cause_code) LEFT JOIN last_clean USING (device_id, cause_code)
WHERE turn > coalesce(clean_turn, 0)
ORDER BY turn DESC;
