-- The rows that reports need in detail, fetched in one pass over the history.
CREATE VIEW evidence AS
WITH wanted AS (
    SELECT latest_row FROM tracks
    UNION ALL SELECT judged_row FROM tracks WHERE judged_row <> latest_row
    UNION ALL SELECT hash(series, last_moment) FROM tallies WHERE is_wrong
    UNION ALL SELECT row_key FROM outvoted
)
SELECT
    hash(series, moment) AS row_key, series, track, device, alike,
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
FROM counted
WHERE row_key IN (FROM wanted) OR series IN (SELECT series FROM traced);
