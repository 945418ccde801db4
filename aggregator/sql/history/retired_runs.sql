-- One row for each run that no report counts.
CREATE VIEW retired_runs AS
SELECT DISTINCT run_id FROM decisions WHERE in_force AND action = 'retire' AND kind = 'run';
