-- One row for each result of `--op health` that `prune --only-health` keeps: those that the rules
-- read, and each run's first, which gives the run its place.
CREATE TABLE needed_readings AS
SELECT run_id, device_id, case_id, impl FROM changed_readings
UNION ALL SELECT
    run_id, unnest(arg_min({device_id: device_id, case_id: case_id, impl: impl}, measured_at))
FROM counted WHERE is_passive(op) GROUP BY run_id
-- A retired run may be brought back.
UNION ALL SELECT run_id, device_id, case_id, impl
FROM results SEMI JOIN retired_runs USING (run_id);
