-- One row for each link result that `prune` keeps. A sweep is judged as a whole, so it is kept
-- whole or not at all.
CREATE TABLE needed_link_results AS
WITH sweeps AS (
    -- Each bad try and the one before it, the last try over each path, and what an `accept` saw.
    SELECT sweep FROM link_checks
    WINDOW in_time AS (PARTITION BY test_id, device_ids ORDER BY sweep)
    QUALIFY NOT is_good OR lead(is_good) OVER in_time IS NOT true
        OR carrier IS DISTINCT FROM lead(carrier) OVER in_time
        OR len(accepted_for) <> len(lead(accepted_for) OVER in_time)
    UNION SELECT level_sweep FROM link_levels
    UNION SELECT sweep FROM link_checks SEMI JOIN needed_results USING (run_id, case_id, impl)
)
SELECT run_id, device_id, case_id, impl FROM counted
WHERE is_link(op) AND run_id IN (SELECT run_id FROM link_checks WHERE sweep IN (FROM sweeps));
