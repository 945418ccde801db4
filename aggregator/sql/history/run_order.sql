-- One row for each run. `place` is its place in time, 1 for the oldest, and every later step orders
-- results by it. A node's clock may be wrong, so the order is that of the times in the runs' ids.
CREATE TABLE run_order AS
WITH named AS MATERIALIZED (
    SELECT run_id, start_in(run_id) AS named_start FROM (SELECT DISTINCT run_id FROM results)
),
-- Where an id holds no time, or the same second as another, the results' own times decide.
unclear AS (
    SELECT run_id, min(measured_at) AS first_result_at FROM results
    WHERE run_id IN (
        SELECT run_id FROM named
        QUALIFY count(named_start) OVER () < count(*) OVER ()
            OR count(*) OVER (PARTITION BY named_start) > 1
    )
    GROUP BY run_id
),
ordered AS (
    SELECT
        run_id,
        coalesce(named_start, first_result_at) AS started_at,
        named_start + INTERVAL 24 HOURS AS trusted_until,
        (row_number() OVER (ORDER BY started_at, first_result_at, run_id))::INTEGER AS place,
        list_contains(chosen_runs(), run_id) AS is_chosen
    FROM named LEFT JOIN unclear USING (run_id)
)
SELECT
    *,
    run_id NOT IN (FROM retired_runs)
        AND coalesce(place <= max(place) FILTER (is_chosen) OVER (), true) AS is_counted
FROM ordered;
