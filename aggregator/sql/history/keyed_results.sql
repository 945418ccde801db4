-- One row for each result, with its rate, its run's place, and its series.
-- A series is one device's results that may be compared with each other. Series of like devices,
-- which may be compared too, share a `comparison_key`.
CREATE VIEW keyed_results AS
SELECT
    results.*,
    place,
    is_counted,
    coalesce(tflops, gb_per_s, other_rate) AS rate,
    -- A node's clock may be far ahead, which must not keep its results fresh.
    least(measured_at, trusted_until) AS trusted_at,
    comparison_key_of(sku, case_id, impl, kernel_id, source, method_version) AS comparison_key,
    hash(device_id, comparison_key) AS series_id
FROM results JOIN run_order USING (run_id);
