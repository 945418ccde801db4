-- One row for each result with a disputed digest, unless that is of a clear majority.
CREATE TABLE disputed_results AS
SELECT
    digest_group, counted.output_digest, device_id, arch, counted.comparison_key, sku, source,
    case_id, dtype, impl, kernel_id, method_version, op, borrowed, run_id, place, measured_at
FROM counted JOIN (FROM disputed_digests WHERE NOT is_clear_majority) AS disputed
    ON disputed.output_digest = counted.output_digest
        AND disputed.input_digest = counted.input_digest
        AND disputed.comparison_key = counted.comparison_key
        AND disputed.algorithm IS NOT DISTINCT FROM counted.algorithm
        AND disputed.compiler_version IS NOT DISTINCT FROM counted.compiler_version
        AND disputed.library_version IS NOT DISTINCT FROM counted.library_version
-- This follows from the join. Saying it lets DuckDB skip the other results as it reads them.
WHERE counted.output_digest
    IN (SELECT output_digest FROM disputed_digests WHERE NOT is_clear_majority);
