-- One row for each bad state that a device's driver last reported. A state clears when it reads
-- clean, and not when it cannot be read.
-- Skipped if `troubled_rows` is empty.
CREATE VIEW memory_states AS
WITH readings AS (
    SELECT device_id, run_id, measured_at, sort_key, unnest([
        state(
            remap_failed::INTEGER, 0, 'fail', 'replace', 'remap_failed',
            'a faulty memory row could not be remapped'
        ),
        state(
            sram_threshold_exceeded::INTEGER, 0, 'fail', 'replace', 'sram',
            'its SRAM has had more errors than the vendor allows'
        ),
        state(
            remap_pending::INTEGER, 0, 'fail', 'reset', 'remap_pending',
            'faulty memory stays in use until the next reset'
        ),
        state(
            (recovery_action <> 'none')::INTEGER, 0, 'fail', 'reset', 'recovery',
            'the driver asks for: ' || recovery_action
        ),
        state(
            rows_remapped_for_corrected, most_rows_remapped_for_corrected(), 'warn', 'none',
            'remapped_rows',
            format('{} memory rows are remapped for corrected errors', rows_remapped_for_corrected)
        ),
        state(full_banks, 0, 'warn', 'none', 'no_spare_rows', 'a memory bank has no spare row left')
    ], recursive := true)
    FROM troubled_rows
),
known AS (
    SELECT
        *,
        count(*) FILTER (observed <= threshold) OVER newest_first AS later_clean_readings
    FROM readings WHERE observed IS NOT NULL
    WINDOW newest_first AS (
        PARTITION BY device_id, cause_code ORDER BY sort_key DESC, measured_at DESC
    )
)
SELECT DISTINCT ON (device_id, cause_code)
    'health' AS kind, severity, action, cause_code, cause, device_id, run_id, measured_at,
    min(measured_at) OVER (PARTITION BY device_id, cause_code) AS since,
    observed, threshold, true AS is_state
FROM known
WHERE later_clean_readings = 0
ORDER BY sort_key DESC, measured_at DESC;
