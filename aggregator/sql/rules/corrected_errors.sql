-- One row for each device with a flood of corrected ECC errors since it last passed the memory
-- test, or else with any in that test. The test itself cannot see those, and a few do no harm.
CREATE TABLE corrected_errors AS
WITH flooded_runs AS (
    SELECT *, count(*) OVER (PARTITION BY device_id) AS runs FROM health_history
    WHERE ecc_corrected_in_a_case > most_corrected_in_a_case()
),
floods AS MATERIALIZED (
    SELECT DISTINCT ON (device_id)
        'fail' AS severity,
        -- A reset lets the driver take the faulty rows out of use.
        if(runs >= intermittent_results(), 'replace', 'reset') AS action,
        'ecc_flood' AS cause_code,
        format('{:,} corrected ECC errors in one case', ecc_corrected_in_a_case)
            || if(runs > 1, format('; it has had such floods in {} runs', runs), '') AS cause,
        device_id, run_id, measured_at, min(measured_at) OVER (PARTITION BY device_id) AS since,
        ecc_corrected_in_a_case AS observed, most_corrected_in_a_case() AS threshold,
        runs AS samples
    FROM flooded_runs LEFT JOIN memory_passes USING (device_id)
    WHERE turn >= coalesce(passed_turn, 0)
    ORDER BY turn DESC
),
last_tests AS (
    SELECT DISTINCT ON (device_id) * FROM last_results WHERE op = 'memory' AND status = 'ok'
    ORDER BY place DESC
),
weak_cells AS (
    SELECT
        'warn' AS severity, 'retest' AS action, 'ecc_corrected' AS cause_code,
        format('ECC errors during the memory test: {}', ecc_errors) AS cause,
        device_id, run_id, measured_at, ecc_errors AS observed, 0 AS threshold
    FROM last_tests ANTI JOIN floods USING (device_id)
    WHERE ecc_errors > 0
)
SELECT 'health' AS kind, * FROM (FROM floods UNION ALL BY NAME FROM weak_cells);
