-- One row for each `comparison_key` and ECC mode with a reference rate: the one that fits best.
-- `reference_rates` is references.csv, both ours and the store's own.
CREATE TABLE reference_matches AS
WITH large AS (
    SELECT
        *,
        if(impl IN ('cublaslt', 'cublas', 'hipblaslt', 'rocblas'), 'vendor', impl) AS impl_kind
    FROM workloads, unnest([true, false, NULL]) AS modes (ecc_enabled)
    WHERE is_large AND is_plain
),
candidates AS (
    SELECT
        comparison_key, ecc_enabled, is_audited, is_product, known.*,
        known.impl IN (impl_kind, large.impl) AS is_of_its_impl,
        -- Only a sustained figure, from the same kind of implementation, holds a card closely.
        basis = 'sustained' AND is_of_its_impl AS is_strong,
        -- Our matrix kernels may be slow on a card that they were never tuned on. The library is
        -- not, nor is a kernel that only streams through memory.
        impl_kind = 'vendor' OR impl_kind = 'fleetbench' AND NOT is_product AS is_tuned
    FROM large JOIN reference_rates AS known USING (sku, op)
    WHERE coalesce(large.size >= known.size, true)
        AND (known.dtype IS NULL OR (known.dtype = large.dtype AND known.pipe = large.pipe))
        -- ECC costs bandwidth, so a figure without it is too high for a card that may have it.
        AND (known.ecc IS NOT false OR ecc_enabled IS false)
        -- Another program's kernel may be of any speed.
        AND (known.impl = large.impl OR impl_kind IN ('fleetbench', 'vendor', 'unknown'))
)
SELECT DISTINCT ON (comparison_key, ecc_enabled)
    comparison_key, ecc_enabled, rate AS reference_rate, source AS reference_source,
    power_w AS reference_power_w, is_strong, is_tuned,
    rate * (1 - reference_limit(is_strong, is_audited, is_of_its_impl OR NOT is_product))
        AS reference_threshold
FROM candidates
ORDER BY is_of_its_impl DESC, is_own DESC, ecc IS false DESC, size DESC, rate;
