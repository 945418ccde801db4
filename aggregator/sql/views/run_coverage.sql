-- One row for each run, SKU, case and implementation: what the run covered.
CREATE VIEW run_coverage AS
WITH each_run AS (
    SELECT run_id AS scope, * FROM keyed_results
)
SELECT scope AS run_id, * EXCLUDE (scope) FROM tally('each_run');
