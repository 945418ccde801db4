-- One row for each run of a device that has ever shown a sign of ill health: the worst that its
-- driver said in that run. NULL means that it could not be read.
CREATE TABLE health_history AS
WITH suspects AS MATERIALIZED (
    SELECT DISTINCT device_id FROM counted
    WHERE ecc_uncorrected > 0 OR ecc_uncorrected_since_load > 0 OR ecc_uncorrected_lifetime > 0
        OR remap_failed OR remap_pending OR sram_threshold_exceeded OR recovery_action <> 'none'
        OR full_banks > 0 OR rows_remapped_for_corrected > most_rows_remapped_for_corrected()
        OR pcie_replays > 0
    -- Each search in a list stands alone, so that DuckDB can skip the files that lack the value.
    UNION SELECT device_id FROM counted WHERE xids[1] IS NOT NULL
    UNION SELECT device_id FROM counted WHERE logged_xids[1] IS NOT NULL
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_slowdown')
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_thermal')
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_power_brake')
)
SELECT
    device_id, run_id, place,
    max(measured_at) AS measured_at,
    bool_or(remap_failed) AS remap_failed,
    bool_or(remap_pending) AS remap_pending,
    bool_or(sram_threshold_exceeded) AS sram_threshold_exceeded,
    arg_max(recovery_action, recovery_action <> 'none') AS recovery_action,
    max(rows_remapped_for_corrected) AS rows_remapped_for_corrected,
    max(full_banks) AS full_banks,
    sum(ecc_uncorrected) AS ecc_uncorrected,
    max(ecc_uncorrected_since_load) AS ecc_uncorrected_since_load,
    min(ecc_uncorrected_lifetime) AS ecc_uncorrected_lifetime_at_start,
    max(ecc_uncorrected_lifetime) AS ecc_uncorrected_lifetime,
    list_distinct(flatten(list(xids) FILTER (len(xids) > 0))) AS xids,
    arg_max(logged_xids, len(logged_xids)) AS logged_xids,
    bool_or(list_contains(throttle_reasons, 'hw_thermal')) AS hw_thermal,
    bool_or(list_contains(throttle_reasons, 'hw_power_brake')) AS hw_power_brake,
    bool_or(list_contains(throttle_reasons, 'hw_slowdown')) AS hw_slowdown,
    max(temperature_c) AS temperature_c,
    sum(pcie_replays) / greatest(1, sum(window_s) / 60) AS replays_a_minute,
    bool_or(op = 'memory' AND status = 'ok') AS has_passed_memory_test
FROM counted SEMI JOIN suspects USING (device_id)
GROUP BY device_id, run_id, place;
