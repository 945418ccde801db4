-- The whole history in one pass: a row of fixed size for each series and outcome.
CREATE VIEW tallies AS
SELECT
    series,
    status = 'ok' AS is_ok,
    status = 'wrong' AS is_wrong,
    coalesce(measured_at <= if(is_wrong, right_until, fast_until), false) AS is_accepted,
    min(device) AS device,
    min(alike) AS alike,
    min(track) AS track,
    count(*) AS results,
    min(moment) AS first_moment,
    max(moment) AS last_moment,
    arg_max(rate, moment) AS last_rate,
    arg_max(hash(driver_version, library_version, compiler_version), moment) AS last_software,
    sum(rate) AS sum_rate,
    max(rate) AS best_rate
FROM counted
LEFT JOIN accepted USING (series)
GROUP BY ALL;
