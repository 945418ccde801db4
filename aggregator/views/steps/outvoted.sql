-- Series with a digest that most of their peers do not share, though all ran the same code on the
-- same data. NumPy is left out: its sums depend on the number of threads.
CREATE VIEW outvoted AS
WITH cast_votes AS NOT MATERIALIZED (
    SELECT
        hash(alike, algorithm, compiler_version, library_version, input_digest) AS ballot,
        output_digest, device, series, moment, measured_at
    FROM counted
    WHERE input_digest IS NOT NULL AND output_digest IS NOT NULL AND impl <> 'numpy'
),
-- A rough count settles a landslide, and spares nearly every row the exact one.
polls AS MATERIALIZED (
    SELECT
        ballot, output_digest, approx_count_distinct(device) AS about,
        about >= 100 AND about >= 0.8 * sum(about) OVER (PARTITION BY ballot) AS is_landslide
    FROM cast_votes
    GROUP BY ballot, output_digest
    QUALIFY count(*) OVER (PARTITION BY ballot) > 1
),
votes AS MATERIALIZED (
    SELECT
        ballot, output_digest, series, device,
        min(measured_at) FILTER (right_until IS NULL OR measured_at > right_until) AS since,
        max(moment) AS last_moment
    FROM cast_votes
    SEMI JOIN (FROM polls WHERE NOT is_landslide) USING (ballot, output_digest)
    LEFT JOIN accepted USING (series)
    GROUP BY ALL
),
turnouts AS (
    SELECT ballot, count(DISTINCT series) AS voters FROM votes GROUP BY ballot
),
winners AS (
    SELECT ballot, output_digest AS winner FROM polls WHERE is_landslide
    UNION ALL
    SELECT ballot, output_digest
    FROM votes JOIN turnouts USING (ballot)
    WHERE voters >= 3 AND ballot NOT IN (SELECT ballot FROM polls WHERE is_landslide)
    GROUP BY ballot, output_digest, voters
    HAVING 2 * count(*) > voters
    -- Devices that gave two digests may make two majorities, and then the larger one counts.
    QUALIFY rank() OVER (PARTITION BY ballot ORDER BY count(*) DESC) = 1
        AND count(*) OVER (PARTITION BY ballot, count(*)) = 1
)
SELECT
    series, device, min(since) AS since, max(last_moment) AS last_moment,
    hash(series, max(last_moment)) AS row_key
FROM votes JOIN winners USING (ballot)
WHERE output_digest <> winner AND since IS NOT NULL
GROUP BY series, device;
