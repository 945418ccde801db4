-- One row for each result with a digest that most of its peers do not share.
CREATE VIEW outvoted AS
WITH doubted AS (
    FROM results WHERE output_digest IN (SELECT output_digest FROM polls WHERE NOT is_landslide)
),
votes AS MATERIALIZED (
    SELECT
        ballot_of(vote) AS ballot, poll_of(vote) AS poll,
        device_id, comparison_key, case_id, impl, run_id, measured_at, sort_key
    FROM keyed('doubted') AS vote
    WHERE poll IN (SELECT poll FROM polls WHERE NOT is_landslide)
),
turnouts AS (
    SELECT ballot, count(DISTINCT device_id) AS voters FROM votes GROUP BY ballot
),
winners AS (
    SELECT ballot, poll AS winner FROM polls WHERE is_landslide
    UNION ALL
    SELECT ballot, poll
    FROM (SELECT DISTINCT ballot, poll, device_id FROM votes) JOIN turnouts USING (ballot)
    WHERE voters >= fewest_like_devices()
        AND ballot NOT IN (SELECT ballot FROM polls WHERE is_landslide)
    GROUP BY ballot, poll, voters
    HAVING 2 * count(*) > voters
    -- Devices that gave two digests may make two majorities, and then the larger one counts.
    QUALIFY rank() OVER (PARTITION BY ballot ORDER BY count(*) DESC) = 1
        AND count(*) OVER (PARTITION BY ballot, count(*)) = 1
)
SELECT * EXCLUDE (ballot, poll, winner) FROM votes JOIN winners USING (ballot) WHERE poll <> winner;
