-- One row for each test of a shown device in some runs: its latest result there. A later run that
-- could not measure the test does not hide the result before it.
CREATE MACRO results_in(runs) AS TABLE
SELECT * REPLACE (status_of(op, status) AS status)
FROM keyed_results ANTI JOIN hidden_devices USING (device_id)
WHERE run_id IN (SELECT unnest(runs))
QUALIFY row_number() OVER (
    PARTITION BY device_id, case_id, impl ORDER BY is_missing(keyed_results.status), place DESC
) = 1;
