-- One row for each result from before the cut-off that `prune` keeps. Together they stand for that
-- whole past, so no later verdict changes. Keeping others as well changes none either, and so a
-- `prune` that stops halfway is harmless.
CREATE TABLE needed_results AS
WITH cut_off AS MATERIALIZED (
    SELECT max(place) FROM run_order WHERE started_at < getvariable('cut_off')
),
old AS NOT MATERIALIZED (
    SELECT
        *,
        -- As in `device_facts`.
        (node, pci_bus_id, node_is_whole, pcie_width, pcie_gen, max_pcie_gen, nvlinks, ports,
            port_gbps, power_limit_w, default_power_limit_w, ecc_enabled)::TEXT AS facts,
        -- As in `health_history`.
        (remap_failed, remap_pending, sram_threshold_exceeded, recovery_action, full_banks,
            rows_remapped_for_corrected, ecc_uncorrected_since_load, ecc_uncorrected_lifetime,
            logged_xids, logged_events, logged_times, fabric_state, sensor_error,
            throttle_reasons IS NULL, pcie_replays IS NULL, hw_thermal_s IS NULL,
            nvlink_replays IS NULL, port_downs IS NULL)::TEXT AS health,
        -- These differ from case to case, and only their latest counts.
        (is_clock_low_in(clock_mhz, top_clock_mhz, power_w, power_limit_w, m, n, k, window_s),
            is_hot_burn(burn_s, throttle_reasons, temperature_c, memory_temperature_c),
            NOT was_loaded(op, status)
                AND is_throttled_hot(throttle_reasons, temperature_c, memory_temperature_c)
        )::TEXT AS load
    FROM telling_results
    WHERE place <= (FROM cut_off)
),
-- A gain counts from the last `accept`, and an `undo` may bring back any earlier one.
verified AS (
    SELECT
        old.*, until_place AS accepted_place,
        concat_ws(' ', node, pci_bus_id, power_limit_w) AS setting
    FROM old ASOF LEFT JOIN accepted ON accepted.series_id = old.series_id AND place >= until_place
    WHERE status = 'ok' AND NOT is_passive(op) AND NOT is_link(op)
),
marked AS (
    SELECT
        *,
        row_number() OVER oldest_first <= noise_results() AS is_early,
        count(*) OVER from_here <= recent_results() AS is_recent,
        row_number() OVER fastest_first <= lasting_results()
            OR place = accepted_place AS may_be_level,
        min(setting) OVER last_few <> max(setting) OVER last_few AS follows_a_move_or_cap,
        -- Whatever the limit, the last good result before a slow streak is faster than all after
        -- it.
        coalesce(rate > max(rate) OVER later, false)
            OR accepted_place IS DISTINCT FROM lead(accepted_place) OVER oldest_first
            OR setting <> lead(setting) OVER oldest_first AS may_be_last_good
    FROM verified
    WINDOW
        oldest_first AS (PARTITION BY series_id ORDER BY place),
        from_here AS (oldest_first ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING),
        later AS (oldest_first ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING),
        last_few AS (oldest_first ROWS level_results() PRECEDING),
        fastest_first AS (PARTITION BY series_id, accepted_place ORDER BY rate DESC)
)
-- Each series' first, fastest and latest results, and the start of a slow streak.
SELECT run_id, device_id, case_id, impl FROM marked
QUALIFY is_early OR is_recent OR may_be_level OR follows_a_move_or_cap OR may_be_last_good
    OR lag(may_be_last_good) OVER (PARTITION BY series_id ORDER BY place)
-- Whatever went wrong.
UNION ALL SELECT run_id, device_id, case_id, impl FROM old
WHERE is_failed(status) OR reason_code = 'unkillable' OR ecc_corrected > 0 OR ecc_uncorrected > 0
    OR len(xids) > 0
    OR list_has_any(throttle_reasons, ['hw_slowdown', 'hw_thermal', 'hw_power_brake'])
-- The first and the last result of a series with each status and each set of facts.
UNION ALL SELECT run_id, device_id, case_id, impl FROM old
WINDOW alike AS (PARTITION BY series_id, status, reason_code, hash(facts, health, load))
QUALIFY place IN (min(place) OVER alike, max(place) OVER alike)
-- The results on both sides of each change in a device's health.
UNION ALL SELECT run_id, device_id, case_id, impl
FROM old SEMI JOIN health_history USING (device_id)
WINDOW in_time AS (PARTITION BY device_id ORDER BY place, measured_at, series_id)
QUALIFY health <> lag(health) OVER in_time OR health <> lead(health) OVER in_time
-- Both sides of a counter's growth, and of the run that ended its earlier growth.
UNION ALL SELECT run_id, device_id, case_id, impl FROM old SEMI JOIN (
    SELECT device_id, unnest([run_id, run_before]) AS run_id FROM counter_growth
    WHERE growth > 0 OR is_verified
) USING (device_id, run_id)
-- A digest that is in doubt, and one result of each device that gave any digest on that data.
UNION ALL SELECT run_id, device_id, case_id, impl FROM disputed_results
UNION ALL SELECT arg_max(run_id, place), device_id, case_id, impl
FROM old SEMI JOIN disputed_digests USING (comparison_key, input_digest)
GROUP BY device_id, case_id, impl, algorithm, compiler_version, library_version,
    input_digest, output_digest
-- The import that shows a device to be gone.
UNION ALL SELECT run_id, device_id, case_id, impl
FROM old SEMI JOIN left_out_of_imports USING (run_id)
-- A run's first result gives it its place, and a retired run may be brought back.
UNION ALL SELECT
    run_id, unnest(arg_min({device_id: device_id, case_id: case_id, impl: impl}, measured_at))
FROM counted WHERE place <= (FROM cut_off) AND partner_ids IS NULL GROUP BY run_id
UNION ALL SELECT run_id, device_id, case_id, impl
FROM results SEMI JOIN retired_runs USING (run_id);
