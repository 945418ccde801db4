-- One row for each device whose last memory test met errors that ECC corrected. The test itself
-- cannot see those, and a few do no harm.
CREATE TABLE weak_cells AS
WITH last_tests AS (
    SELECT DISTINCT ON (device_id) * FROM last_results WHERE op = 'memory' AND status = 'ok'
    ORDER BY place DESC
)
SELECT
    'health' AS kind, 'warn' AS severity, 'retest' AS action, 'ecc_corrected' AS cause_code,
    format('ECC errors during the memory test: {}', ecc_errors) AS cause,
    device_id, run_id, measured_at, ecc_errors AS observed, 0 AS threshold
FROM last_tests
WHERE ecc_errors > 0;
