-- The whole history in one pass: a row of fixed size for each series and status.
CREATE VIEW tallies AS
SELECT
    series,
    CASE WHEN status = 'ok' THEN 'ok' WHEN status = 'wrong' THEN 'wrong' ELSE 'other' END
        ::ENUM ('ok', 'wrong', 'other') AS outcome,
    coalesce(measured_at <= if(status = 'wrong', right_until, fast_until), false) AS is_accepted,
    any_value(device) AS device,
    any_value(alike) AS alike,
    any_value(track) AS track,
    count(*) AS results,
    min(measured_at) AS first_at,
    max(measured_at) AS last_at,
    arg_min(run, measured_at) AS first_run,
    arg_max(run, measured_at) AS last_run,
    arg_max(rate, measured_at) AS last_rate,
    arg_max(hash(driver_version, library_version, compiler_version), measured_at) AS last_software,
    sum(rate) AS sum_rate,
    max(rate) AS best_rate
FROM counted
LEFT JOIN accepted USING (series)
GROUP BY ALL;
