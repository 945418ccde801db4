-- One row for each run of a device that has ever shown a sign of ill health: the worst that its
-- driver said in that run. NULL means that it could not be read. `turn` numbers a device's runs
-- by when they read it. What takes a load to tell is NULL in a run that gave it none.
CREATE TABLE health_history AS
WITH suspects AS MATERIALIZED (
    SELECT DISTINCT device_id FROM counted
    WHERE ecc_uncorrected > 0 OR ecc_uncorrected_since_load > 0 OR ecc_uncorrected_lifetime > 0
        OR remap_failed OR remap_pending OR sram_threshold_exceeded OR recovery_action <> 'none'
        OR full_banks > 0 OR rows_remapped_for_corrected > most_rows_remapped_for_corrected()
        OR pcie_replays > 0 OR ecc_corrected > most_corrected_in_a_case()
        OR fabric_state <> 'ready' OR sensor_error <> 'none'
    UNION SELECT device_id FROM counted WHERE top_clock_mhz > 0
        AND is_clock_low_in(clock_mhz, top_clock_mhz, power_w, power_limit_w, m, n, k, window_s)
    -- Each search in a list stands alone, so that DuckDB can skip the files that lack the value.
    UNION SELECT device_id FROM counted WHERE xids[1] IS NOT NULL
    UNION SELECT device_id FROM counted WHERE logged_xids[1] IS NOT NULL
    UNION SELECT device_id FROM counted WHERE logged_events[1] IS NOT NULL
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'sw_thermal')
        AND (burn_s > 0 OR NOT was_loaded(op, status))
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_slowdown')
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_thermal')
    UNION SELECT device_id FROM counted WHERE list_contains(throttle_reasons, 'hw_power_brake')
),
their_results AS (
    SELECT
        *,
        was_loaded(op, status) AND NOT is_link(op) AS is_loaded,  -- a link case leaves it cool
        is_clock_low_in(clock_mhz, top_clock_mhz, power_w, power_limit_w, m, n, k, window_s)
            AS is_low,
        is_hot_burn(burn_s, throttle_reasons, temperature_c, memory_temperature_c) AS is_hot,
        is_throttled_hot(throttle_reasons, temperature_c, memory_temperature_c) AS is_throttled,
        -- Imports and older releases have only the log's Xids, and no times.
        coalesce(logged_events, ['xid_' || xid FOR xid IN logged_xids]) AS events
    FROM telling_results SEMI JOIN suspects USING (device_id)
)
SELECT
    device_id, run_id, place,
    row_number() OVER (
        PARTITION BY device_id ORDER BY read_time(
            max(trusted_at) FILTER (status NOT IN ('lost', 'pending')), started_at
        ), place
    ) AS turn,
    bool_or(is_loaded) AS is_loaded,
    max(measured_at) AS measured_at,
    bool_or(remap_failed) AS remap_failed,
    bool_or(remap_pending) AS remap_pending,
    bool_or(sram_threshold_exceeded) AS sram_threshold_exceeded,
    arg_max(recovery_action, recovery_action <> 'none') AS recovery_action,
    -- A card with no NVLinks that computes has no need of a fabric.
    arg_max(fabric_state, (fabric_state <> 'ready', fabric_state)) FILTER (
        nvlinks IS NOT NULL OR status NOT IN ('ok', 'busy') OR fabric_state = 'ready'
    ) AS fabric_state,
    arg_max(sensor_error, (sensor_error <> 'none', sensor_error)) AS sensor_error,
    max(rows_remapped_for_corrected) AS rows_remapped_for_corrected,
    max(full_banks) AS full_banks,
    max(ecc_corrected) AS ecc_corrected_in_a_case,
    sum(ecc_uncorrected) AS ecc_uncorrected,
    max(ecc_uncorrected_since_load) AS ecc_uncorrected_since_load,
    min(ecc_uncorrected_lifetime) AS ecc_uncorrected_lifetime_at_start,
    max(ecc_uncorrected_lifetime) AS ecc_uncorrected_lifetime,
    list_distinct(flatten(list(xids) FILTER (len(xids) > 0))) AS xids,
    max({length: len(events), events: events, times: logged_times}) FILTER (events IS NOT NULL)
        AS log,
    bool_or(list_contains(throttle_reasons, 'hw_thermal')) AS hw_thermal,
    bool_or(list_contains(throttle_reasons, 'hw_power_brake')) AS hw_power_brake,
    bool_or(list_contains(throttle_reasons, 'hw_slowdown')) FILTER (is_loaded) AS hw_slowdown,
    max(temperature_c) AS temperature_c,
    max(temperature_c) FILTER (is_throttled AND NOT is_loaded) AS job_temperature_c,
    bool_or(is_hot) FILTER (is_loaded) AS was_burn_hot,
    max(temperature_c) FILTER (is_hot) AS burn_temperature_c,
    bool_or(is_low) FILTER (is_loaded) AS is_clock_low,
    min({
        clock_mhz: clock_mhz, top_clock_mhz: top_clock_mhz, power_w: power_w,
        power_limit_w: power_limit_w, reasons: throttle_reasons
    }) FILTER (is_low AND is_loaded) AS low_clock,
    sum(pcie_replays) / greatest(1, sum(coalesce(replay_window_s, window_s)) / 60)
        AS replays_a_minute,
    bool_or(is_failed(status) AND is_loaded) AS has_failed,
    -- Where the driver does not say whether it wants a recovery, the memory test must have passed.
    coalesce(
        bool_or(status = 'ok' AND is_loaded AND (recovery_action = 'none' OR op = 'memory'))
            AND bool_or(recovery_action <> 'none' OR remap_pending) IS NOT true,
        false
    ) AS is_recovered,
    bool_or(op = 'memory' AND status = 'ok') AS has_passed_memory_test
FROM their_results JOIN run_order USING (run_id, place)
GROUP BY device_id, run_id, place, started_at;
