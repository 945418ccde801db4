-- One row for each `comparison_key`, with what it stands for: a case on a SKU, and the code that
-- ran.
CREATE TABLE workloads AS
WITH one_of_each AS MATERIALIZED (
    SELECT DISTINCT ON (comparison_key) series_id, place, measured_at
    FROM last_results ORDER BY place DESC
)
SELECT
    comparison_key, sku, case_id, case_name, op, dtype, out_dtype, pipe, impl, kernel_id, source,
    method_version, unit_of(op, dtype) AS unit, coalesce(borrowed, false) AS borrowed,
    burn_s IS NOT NULL OR audit IS true AS is_audited,
    m IS NOT NULL AS is_product, coalesce(least(m, n, k), elements) AS size,
    coalesce(default_power_limit_w, power_limit_w) AS rated_power_w,
    -- Only a large case comes near the card's peak. The memory test takes all the memory there is.
    coalesce(least(m, n, k) >= 4096, elements >= 2 ** 26, op = 'memory', false) AS is_large,
    -- Libraries are several times slower on rows that are not aligned.
    coalesce(m % 16 + n % 16 + k % 16 = 0, true) AS is_aligned,
    -- References are measured on such cases.
    coalesce(m % 128 + n % 128 + k % 128 = 0, true) AND coalesce(layout, 'tn') = 'tn'
        AND coalesce(beta, 0) = 0 AS is_plain
FROM results_at('one_of_each');
