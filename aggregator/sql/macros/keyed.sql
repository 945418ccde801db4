-- Some results with their rates and keys, less those of retired runs. It is a macro so that a pass
-- can drop rows before it pays for their keys.
CREATE MACRO keyed(some_results) AS TABLE
SELECT
    *,
    rate_of(tflops, gb_per_s, other_rate) AS rate,
    hash(device_id) AS device,
    sort_key_of(place, measured_at) AS sort_key,
    comparison_key_of(sku, case_id, impl, kernel_id, source, method_version) AS comparison_key,
    series_key(device, comparison_key) AS series,
    -- A track is a device's results for one case and implementation, whatever the kernel.
    hash(device_id, case_id, impl) AS track,
    -- A variant is one series and status among the few of a track, so half a hash is enough. The
    -- track can be had back from it and `stats_key`, which keeps `all_readings` narrow.
    (hash(sku, kernel_id, source, method_version, status) >> 32)::UINTEGER AS variant,
    xor(track, variant) AS stats_key
FROM query_table(some_results)
JOIN (SELECT run_id, place FROM run_order WHERE is_counted) USING (run_id);
