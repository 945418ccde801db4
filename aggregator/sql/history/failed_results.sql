-- One row for each result that was wrong, hung or crashed, or that a stuck process kept from
-- running.
CREATE TABLE failed_results AS
SELECT
    device_id, arch, sku, source, comparison_key, case_id, dtype, impl, kernel_id, method_version,
    op, borrowed, run_id, place, measured_at, trusted_at, status, reason, reason_code, xids,
    library_version,
    coalesce(ecc_corrected, 0) + coalesce(ecc_uncorrected, 0) AS ecc_errors
FROM counted
WHERE status NOT IN ('ok', 'unsupported', 'busy', 'pending')
    AND (status <> 'lost' OR reason_code = 'unkillable')
    -- A link case may fail for a partner's fault, unless the device itself could not be used.
    AND (partner_ids IS NULL OR reason_code IN ('setup', 'driver', 'unkillable'));
