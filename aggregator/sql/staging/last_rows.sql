-- One row for each of `wanted_rows`: its last result, in detail.
CREATE VIEW last_rows AS
WITH full_runs AS MATERIALIZED (
    SELECT place, any_value(run_id) AS run_id FROM wanted_rows JOIN run_order USING (place)
    GROUP BY place HAVING count(*) > 1000
),
-- Old runs hold few such rows. Finding their times first spares reading every column of them.
stragglers AS MATERIALIZED (
    SELECT measured_at FROM counted
    WHERE hash(track, place) IN (
        SELECT hash(track, place) FROM wanted_rows ANTI JOIN full_runs USING (place)
    )
),
candidates AS (
    FROM results WHERE run_id IN (SELECT run_id FROM full_runs)
    UNION ALL
    FROM results
    WHERE measured_at IN (FROM stragglers) AND run_id NOT IN (SELECT run_id FROM full_runs)
)
SELECT
    stats_key, series, device, comparison_key, track, sort_key, results,
    is_latest, is_current, if(results = 1, measured_at, started_at) AS first_at,
    run_id, measured_at, trusted_time_of(measured_at, named_start) AS trusted_at,
    source, method_version, node, device_id, sku, vendor, arch, pci_bus_id,
    case_id, case_name, op, dtype, out_dtype, pipe, impl, kernel_id, borrowed,
    status, reason, rate, first_rate, pct_of_peak, window_s,
    coalesce(least(m, n, k), elements) AS size, is_large_case(least(m, n, k), elements) AS is_large,
    -- Libraries are several times slower on rows that are not aligned.
    coalesce((m | n | k) % 16 = 0, true) AS is_aligned,
    coalesce((m | n | k) % 128 = 0, true) AND coalesce(layout, 'tn') = 'tn'
        AND coalesce(beta, 0) = 0 AS is_plain,
    clock_mhz, memory_clock_mhz, temperature_c, power_w, power_limit_w, default_power_limit_w,
    throttle_reasons,
    list_has_any(throttle_reasons, ['sw_thermal', 'hw_thermal']) AS is_too_hot,
    driver_version, library_version, compiler_version, vbios,
    ecc_enabled, coalesce(ecc_corrected + ecc_uncorrected, ecc_corrected, ecc_uncorrected)
        AS ecc_errors,
    pcie_gen, pcie_width, pcie_replays, nvlinks
FROM keyed('candidates')
JOIN (SELECT * EXCLUDE (track) FROM wanted_rows) USING (stats_key, place)
JOIN (SELECT place, named_start FROM run_order) USING (place)
JOIN (SELECT place AS first_place, started_at FROM run_order) USING (first_place);
