-- One row for each result of a device that has ever hung, crashed or shown a sign of ill health.
-- Such devices are few, so the rules can read their whole history.
CREATE VIEW troubled_rows AS
-- Naming `results` only once spares planning it for each search.
WITH history AS NOT MATERIALIZED (
    SELECT
        device_id, status, xids, logged_xids, ecc_uncorrected, ecc_uncorrected_since_load,
        ecc_uncorrected_lifetime, remap_failed, remap_pending, sram_threshold_exceeded,
        recovery_action, full_banks, rows_remapped_for_corrected
    FROM results
),
-- Unlike an OR, each of these skips the files whose statistics rule it out.
troubled AS MATERIALIZED (
    SELECT device_id FROM history WHERE is_failed(status) AND status <> 'wrong'
    UNION SELECT device_id FROM history WHERE xids[1] IS NOT NULL
    UNION SELECT device_id FROM history WHERE logged_xids[1] IS NOT NULL
    UNION SELECT device_id FROM history WHERE ecc_uncorrected > 0
    UNION SELECT device_id FROM history WHERE ecc_uncorrected_since_load > 0
    UNION SELECT device_id FROM history WHERE ecc_uncorrected_lifetime > 0
    UNION SELECT device_id FROM history WHERE remap_failed
    UNION SELECT device_id FROM history WHERE remap_pending
    UNION SELECT device_id FROM history WHERE sram_threshold_exceeded
    UNION SELECT device_id FROM history WHERE recovery_action <> 'none'
    UNION SELECT device_id FROM history WHERE full_banks > 0
    UNION SELECT device_id FROM history
    WHERE rows_remapped_for_corrected > most_rows_remapped_for_corrected()
),
their_rows AS (
    FROM results WHERE device_id IN (FROM troubled)
)
SELECT
    device_id, comparison_key, sku, case_id, op, impl, run_id, measured_at, sort_key,
    status, reason, ecc_uncorrected, ecc_uncorrected_since_load,
    ecc_uncorrected_lifetime, remap_failed, remap_pending, sram_threshold_exceeded,
    recovery_action, rows_remapped_for_corrected, full_banks, xids, logged_xids
FROM keyed('their_rows');
