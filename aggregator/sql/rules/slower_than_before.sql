-- One row for each series that is slower than its own level.
CREATE TABLE slower_than_before AS
WITH slow AS (
    SELECT
        speed_checks.*, since,
        is_repeated OR was_measured_again AS is_confirmed,
        count(*) FILTER (is_confirmed) OVER (PARTITION BY device_id, place) AS confirmed_cases,
        if(may_be_the_kernel AND cause_code = 'unexplained', 'kernel', cause_code) AS cause_code,
        concat_ws(
            '; ', if(may_be_the_kernel, nullif(cause, 'unexplained'), cause),
            if(may_be_the_kernel, 'the kernel or the method changed with it', NULL)
        ) AS cause
    FROM speed_checks JOIN slow_streaks USING (series_id) JOIN clues USING (series_id)
    WHERE is_slower_than_before AND against = 'was'
)
SELECT
    'history' AS kind,
    if(
        may_be_chance AND (NOT is_confirmed OR confirmed_cases <= chance_repeats(cases)),
        'warn', 'fail'
    ) AS severity,
    if(severity = 'warn', 'retest', action_for(cause_code, is_confirmed)) AS action,
    cause_code, cause, device_id, comparison_key, run_id, measured_at, since,
    rate AS observed, level AS expected, level * (1 - crossed_limit - heat_allowance) AS threshold,
    samples
FROM slow;
