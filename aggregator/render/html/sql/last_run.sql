-- One row: the last run of the shown devices. The runs of the 20 hours before it count as a part of
-- it, since a night's work may be a run for each node, or be followed by the retest of one.
WITH runs AS (
    SELECT place, started_at, max(trusted_at) AS ended_at
    FROM shown_latest JOIN run_order USING (place)
    GROUP BY place, started_at
    QUALIFY started_at > max(started_at) OVER () - INTERVAL 20 HOURS
)
SELECT
    min(place) AS first_place, count(*) AS runs, min(started_at) AS began_at,
    max(ended_at) AS ended_at
FROM runs
