-- Each expected device's latest row for each case and implementation, whatever its status.
CREATE VIEW latest_results AS
SELECT * FROM results
WHERE hash(run_id, device_id, case_id, impl)
    IN (SELECT hash(run_id, device_id, case_id, impl) FROM latest);
