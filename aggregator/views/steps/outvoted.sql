-- Series with a digest that most of their peers do not share, though all ran the same code on the
-- same data. NumPy is left out: its sums depend on the number of threads.
CREATE VIEW outvoted AS
WITH contested_data AS (
    -- Nearly always few, which spares most rows the count below.
    SELECT input_digest
    FROM (SELECT DISTINCT sku, kernel_id, algorithm, input_digest, output_digest FROM results)
    GROUP BY sku, kernel_id, algorithm, input_digest
    HAVING count(output_digest) > 1
),
votes AS (
    SELECT
        hash(alike, algorithm, compiler_version, library_version, input_digest) AS ballot,
        hash(output_digest) AS digest,
        series,
        min(measured_at) FILTER (right_until IS NULL OR measured_at > right_until) AS first_at,
        max(measured_at) AS last_at,
        arg_max(run, measured_at) AS last_run
    FROM counted LEFT JOIN accepted USING (series)
    WHERE input_digest IN (FROM contested_data) AND output_digest IS NOT NULL AND impl <> 'numpy'
    GROUP BY ALL
),
digests AS (
    SELECT ballot, digest, count(*) AS devices FROM votes GROUP BY ALL
),
winners AS (
    SELECT ballot, digest AS winner, devices AS majority, voters
    FROM digests
    JOIN (SELECT ballot, count(DISTINCT series) AS voters FROM votes GROUP BY ballot) USING (ballot)
    WHERE voters >= 3
    QUALIFY devices > coalesce(max(devices) OVER (PARTITION BY ballot ROWS BETWEEN UNBOUNDED PRECEDING
        AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW), 0) AND 2 * devices > voters
)
SELECT
    series,
    min(first_at) AS since,
    hash(series, arg_max(last_run, last_at)) AS row_key,
    arg_max(majority, last_at) AS majority,
    arg_max(voters, last_at) AS voters
FROM votes JOIN winners USING (ballot)
WHERE digest <> winner AND first_at IS NOT NULL
GROUP BY series;
