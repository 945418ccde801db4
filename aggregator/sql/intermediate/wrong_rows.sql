-- One row for each result that was wrong.
CREATE VIEW wrong_rows AS
SELECT
    device_id, comparison_key, case_id, impl, run_id, measured_at, sort_key, arch, reason,
    coalesce(ecc_corrected, 0) + coalesce(ecc_uncorrected, 0) AS ecc_errors
FROM counted WHERE status = 'wrong';
