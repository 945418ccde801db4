-- One row for each series' last verified result or reading of health, and for each test's latest
-- result of any status.
-- A test is one device, case and implementation, whatever the kernel.
CREATE TABLE last_results AS
WITH lasts AS (
    SELECT
        series_id, status_of(any_value(op), counted.status) AS status,
        any_value(hash(device_id, case_id, impl)) AS test_id,
        any_value(source = 'fleetbench') AS is_ours,
        max(place) AS place, arg_max(measured_at, place) AS measured_at
    FROM counted
    GROUP BY series_id, counted.status
),
wanted AS MATERIALIZED (
    SELECT
        series_id, place, measured_at,
        place = max(place) OVER test AS is_latest,
        -- A new kernel starts a new series, so a test may have several. The last one to be verified
        -- is current, and is judged for speed. An import never takes the place of a series of ours.
        status = 'ok' AND place = if(
            is_ours,
            max(place) FILTER (status = 'ok' AND is_ours) OVER test,
            max(place) FILTER (status = 'ok') OVER test
        ) AS is_current
    FROM lasts
    WINDOW test AS (PARTITION BY test_id)
    QUALIFY is_latest OR status IN ('ok', 'read')
)
SELECT
    series_id, comparison_key, is_latest, is_current, place, run_id, found.measured_at, trusted_at,
    source, method_version, node, device_id, sku, vendor, arch, pci_bus_id, serial,
    case_id, op, dtype, impl, kernel_id, status_of(op, status) AS status, reason, reason_code,
    rate, pct_of_peak,
    first_rate IS NOT NULL AS was_measured_again,
    clock_mhz, memory_clock_mhz, temperature_c, power_w, power_limit_w,
    coalesce(list_has_any(throttle_reasons, ['sw_thermal', 'hw_thermal']), false) AS is_too_hot,
    list_has_any(throttle_reasons, ['hw_power_brake', 'hw_slowdown']) AS is_braked,
    is_clock_set(throttle_reasons) AS has_set_clock,
    driver_version, library_version, compiler_version, vbios, algorithm, ecc_enabled,
    coalesce(ecc_corrected + ecc_uncorrected, ecc_corrected, ecc_uncorrected) AS ecc_errors,
    pcie_gen, pcie_width
FROM results_at('wanted') AS found JOIN wanted USING (series_id, place);
