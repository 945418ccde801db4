-- One row for each `comparison_key` that has a reference rate: the one that fits it best.
-- `reference_rates` is references.csv, both ours and the store's own.
CREATE TABLE reference_matches AS
WITH large AS (
    SELECT
        *,
        if(impl IN ('cublaslt', 'cublas', 'hipblaslt', 'rocblas'), 'vendor', impl) AS impl_kind
    FROM workloads
    WHERE is_large AND is_plain
)
SELECT DISTINCT ON (comparison_key)
    comparison_key, known.rate AS reference_rate, known.source AS reference_source,
    power_w AS reference_power_w,
    known.rate * (1 - reference_limit(is_audited)) AS reference_threshold,
    -- Only a sustained figure, from the same kind of implementation, can fail a card.
    basis = 'sustained' AND known.impl IN (impl_kind, large.impl) AS is_strong
FROM large JOIN reference_rates AS known USING (sku, op, dtype, pipe)
WHERE large.size >= known.size
    -- Another program's kernel may be of any speed.
    AND (known.impl = large.impl OR impl_kind IN ('fleetbench', 'vendor', 'unknown'))
ORDER BY known.impl IN (impl_kind, large.impl) DESC, is_own DESC, known.size DESC, known.rate;
