-- The results that count.
CREATE VIEW counted AS
FROM keyed('results') WHERE run_id NOT IN (FROM retired_runs);
