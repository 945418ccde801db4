-- One row for each row of `wanted`, which names results by `series_id`, `place` and `measured_at`:
-- that result, with all its columns.
-- The last line alone gives the answer. The rest is for speed: without it DuckDB reads every column
-- of every old run, to find the few results of cards that have since left.
CREATE MACRO results_at(wanted) AS TABLE
WITH whole_runs AS MATERIALIZED (
    FROM run_order
    WHERE place IN (SELECT place FROM query_table(wanted) GROUP BY place HAVING count(*) > 1000)
),
candidates AS (
    FROM counted WHERE run_id IN (SELECT run_id FROM whole_runs)
    UNION ALL
    FROM counted
    WHERE measured_at
        IN (SELECT measured_at FROM query_table(wanted) ANTI JOIN whole_runs USING (place))
        AND run_id NOT IN (SELECT run_id FROM whole_runs)
)
FROM candidates SEMI JOIN query_table(wanted) USING (series_id, place);
