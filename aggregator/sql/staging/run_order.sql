-- One row for each run, with its place in time. A node's clock may be wrong, so the order is that
-- of the runs' ids, wherever those hold a time.
CREATE VIEW run_order AS
WITH named AS MATERIALIZED (
    SELECT run_id, start_in(run_id) AS named_start FROM (SELECT DISTINCT run_id FROM results)
),
-- The rows' own times are read only where the ids leave the order open.
unclear AS (
    SELECT run_id, min(measured_at) AS first_row_at FROM results
    WHERE run_id IN (
        SELECT run_id FROM named
        QUALIFY count(named_start) OVER () < count(*) OVER ()
            OR count(*) OVER (PARTITION BY named_start) > 1
    )
    GROUP BY run_id
),
ordered AS (
    SELECT
        run_id, named_start, coalesce(named_start, first_row_at) AS started_at,
        row_number() OVER (ORDER BY started_at, first_row_at, run_id) AS place
    FROM named LEFT JOIN unclear USING (run_id)
)
SELECT
    *,
    run_id NOT IN (FROM retired_runs)
        AND coalesce(place <= max(place) FILTER (run_id = last_run()) OVER (), true) AS is_counted
FROM ordered;
