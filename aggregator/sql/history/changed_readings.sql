-- One row for each result of `--op health` that differs from its device's one before or after.
-- Read hourly, 10,000 GPUs give 240,000 results a day, and nearly all only repeat the last. The
-- rules on health get the same from the first and the last of such a stretch as from all of it.
CREATE TABLE changed_readings AS
WITH changes AS MATERIALIZED (
    SELECT device_id, place
    FROM (
        SELECT device_id, place, hash(
            node, pci_bus_id, node_is_whole, status, reason_code, pcie_width, max_pcie_gen, nvlinks,
            ports, port_gbps, power_limit_w, default_power_limit_w, ecc_enabled,
            remap_failed, remap_pending, sram_threshold_exceeded, recovery_action, full_banks,
            rows_remapped_for_corrected, ecc_uncorrected_since_load, ecc_uncorrected_lifetime,
            xids, logged_xids, logged_events, logged_times, fabric_state, sensor_error,
            list_contains(throttle_reasons, 'hw_thermal'),
            list_contains(throttle_reasons, 'hw_power_brake'),
            is_throttled_hot(throttle_reasons, temperature_c, memory_temperature_c),
            sw_thermal_s, hw_thermal_s, power_brake_s, ecc_corrected_lifetime,
            pcie_replays_since_load, nvlink_replays, nvlink_recoveries, nvlink_crc_errors,
            port_downs, port_errors, port_symbol_errors,
            if(is_failed(status), place, NULL)  -- each failure counts
        ) AS said
        FROM counted WHERE is_passive(op)
    )
    WINDOW in_time AS (PARTITION BY device_id ORDER BY place)
    QUALIFY (said = lag(said) OVER in_time AND said = lead(said) OVER in_time) IS NOT true
)
FROM counted SEMI JOIN changes USING (device_id, place) WHERE is_passive(op);
