-- The rows that reports need in detail, fetched in one pass over the history.
CREATE VIEW evidence AS
WITH wanted AS MATERIALIZED (
    SELECT hash(series, last_moment) AS row_key, device, last_moment AS moment
    FROM tallies JOIN tracks USING (track)
    WHERE is_wrong OR row_key IN (latest_row, judged_row)
    UNION ALL
    SELECT row_key, device, last_moment FROM outvoted
),
-- Nearly all are recent, and a quick look at time and device is enough to pass over most others.
recent AS MATERIALIZED (
    SELECT time_of(quantile_disc(moment, 0.03)) AS since FROM wanted
),
exceptions AS (
    SELECT device FROM wanted, recent WHERE time_of(moment) < since
    UNION SELECT device FROM traced
),
candidates AS (
    SELECT results.* FROM results, recent
    WHERE measured_at >= since OR hash(device_id) IN (FROM exceptions)
)
SELECT
    hash(series, moment) AS row_key, series, device, alike,
    run_id, measured_at, source, method_version,
    node, labels, device_id, sku, vendor, arch, pci_bus_id,
    case_id, op, dtype, out_dtype, pipe, impl, kernel_id, borrowed,
    status, reason, rate, pct_of_peak,
    {
        clock_mhz: clock_mhz, memory_clock_mhz: memory_clock_mhz, temperature_c: temperature_c,
        power_limit_w: power_limit_w, throttle_reasons: throttle_reasons,
        ecc_errors: coalesce(ecc_corrected + ecc_uncorrected, ecc_corrected, ecc_uncorrected)
    } AS under_load,
    {
        driver: driver_version, library: library_version, compiler: compiler_version, vbios: vbios
    } AS software
FROM keyed('candidates')
WHERE (row_key IN (SELECT row_key FROM wanted) OR series IN (SELECT series FROM traced))
    AND run_id NOT IN (FROM retired_runs);
