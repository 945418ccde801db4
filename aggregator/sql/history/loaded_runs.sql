-- One row for each run that is more than a reading of health.
CREATE TABLE loaded_runs AS
SELECT run_id, place FROM run_order
WHERE run_id IN (SELECT run_id FROM results WHERE NOT is_passive(op));
