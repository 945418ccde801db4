-- Series with a digest that most of their peers do not share, though all ran the same code on the
-- same data. NumPy is left out: its sums depend on the number of threads.
CREATE VIEW outvoted AS
WITH cast_votes AS NOT MATERIALIZED (
    SELECT
        hash(alike, algorithm, compiler_version, library_version, input_digest) AS ballot,
        hash(ballot, output_digest) AS poll,
        device, series, moment, measured_at
    FROM counted
    WHERE input_digest IS NOT NULL AND output_digest IS NOT NULL AND impl <> 'numpy'
),
-- A device votes once a run, so its rows bound a digest's devices from both sides. That settles a
-- landslide, and spares nearly every row the exact count.
polls AS MATERIALIZED (
    SELECT
        poll, ballot,
        count(*) / any_value(most_runs) AS fewest_devices,
        sum(count(*)) OVER (PARTITION BY ballot) - count(*) AS rival_rows,
        fewest_devices > 2 * rival_rows AS is_landslide
    -- Twice, as an accepted series has two tallies.
    FROM cast_votes, (SELECT 2 * max(results) AS most_runs FROM tallies)
    GROUP BY poll, ballot
    QUALIFY rival_rows > 0
),
votes AS MATERIALIZED (
    SELECT
        ballot, poll, series, device,
        min(measured_at) FILTER (right_until IS NULL OR measured_at > right_until) AS since,
        max(moment) AS last_moment
    FROM cast_votes
    SEMI JOIN (FROM polls WHERE NOT is_landslide) USING (poll)
    LEFT JOIN accepted USING (series)
    GROUP BY ALL
),
turnouts AS (
    SELECT ballot, count(DISTINCT series) AS voters FROM votes GROUP BY ballot
),
winners AS (
    SELECT ballot, poll AS winner FROM polls WHERE is_landslide
    UNION ALL
    SELECT ballot, poll
    FROM votes JOIN turnouts USING (ballot)
    WHERE voters >= 3 AND ballot NOT IN (SELECT ballot FROM polls WHERE is_landslide)
    GROUP BY ballot, poll, voters
    HAVING 2 * count(*) > voters
    -- Devices that gave two digests may make two majorities, and then the larger one counts.
    QUALIFY rank() OVER (PARTITION BY ballot ORDER BY count(*) DESC) = 1
        AND count(*) OVER (PARTITION BY ballot, count(*)) = 1
)
SELECT
    series, device, min(since) AS since, max(last_moment) AS last_moment,
    hash(series, max(last_moment)) AS row_key
FROM votes JOIN winners USING (ballot)
WHERE poll <> winner AND since IS NOT NULL
GROUP BY series, device;
