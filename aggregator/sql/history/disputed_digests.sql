-- One row for each output digest on which devices disagree, with how many of them gave it.
-- Devices that run the same code on the same data must give the same bits. They are a digest group.
CREATE TABLE disputed_digests AS
WITH digests AS (
    SELECT
        comparison_key, algorithm, compiler_version, library_version, input_digest, output_digest,
        -- Counting a fleet's devices exactly would take several times as long as all else here. So
        -- this is an upper bound, and `outvoted_results` counts only where it has to.
        count(*) AS results, max(place) - min(place) + 1 AS most_runs
    FROM counted
    -- NumPy's sums depend on its number of threads.
    WHERE input_digest IS NOT NULL AND output_digest IS NOT NULL AND impl <> 'numpy'
    GROUP BY ALL
)
SELECT
    dense_rank() OVER (
        ORDER BY comparison_key, algorithm, compiler_version, library_version, input_digest
    ) AS digest_group,
    *,
    sum(results) OVER same_work - results AS other_results,
    -- A device has one result in a run, so at least `results / most_runs` devices gave this digest.
    -- With 900 results in 30 runs, and 2 results with other digests, that is 30 against at most 2.
    results / most_runs > 2 * other_results AS is_clear_majority
FROM digests
WINDOW same_work AS (
    PARTITION BY comparison_key, algorithm, compiler_version, library_version, input_digest
)
QUALIFY other_results > 0;
