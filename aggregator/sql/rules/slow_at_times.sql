-- One row for each series that keeps dropping under its level, and coming back.
CREATE TABLE slow_at_times AS
-- If slow results set a series' level, its better results show what it can do. So where five
-- earlier results lie more than 5% above the level, losses are counted from the lowest of those
-- five.
WITH better_levels AS (
    SELECT series_id, list_reverse_sort(list(-loss) FILTER (age > 0))[5] AS gain  -- the fifth best
    FROM recent_losses
    GROUP BY series_id
    HAVING count(*) > 2 * intermittent_results() AND gain > lasting_gain()
),
marked AS (
    SELECT
        series_id, age, rate,
        coalesce(gain, 0) AS gain,
        -- A result that its run measured again looked slow at first.
        loss + coalesce(gain, 0) > slow_limit OR was_measured_again AS is_bad
    FROM recent_losses LEFT JOIN better_levels USING (series_id)
),
tallies AS (
    SELECT
        series_id, gain,
        count(*) AS results,
        count(*) FILTER (is_bad) AS bad_results,
        min(age) FILTER (is_bad) AS newest_bad_age,
        max(age) FILTER (is_bad) - newest_bad_age + 1 > bad_results AS has_good_result_between,
        min(rate) AS lowest_rate
    FROM marked
    GROUP BY series_id, gain
)
SELECT
    'intermittent' AS kind,
    count(*) OVER (PARTITION BY device_id, place) AS slow_cases,
    if(
        slow_cases <= chance_repeats(cases)
            AND is_chance_dip(slow_cases, cases, 1 - lowest_rate / level),
        'warn', 'fail'
    ) AS severity,
    if(severity = 'fail', 'inspect', 'none') AS action, 'unexplained' AS cause_code,
    format('slow in {} of its last {} results', bad_results, results) AS cause,
    device_id, comparison_key, run_id, measured_at,
    lowest_rate AS observed, level * (1 + gain) AS expected,
    level * (1 + gain - slow_limit) AS threshold, results AS samples
FROM tallies JOIN speed_checks USING (series_id)
WHERE bad_results >= intermittent_results() AND has_good_result_between
    AND newest_bad_age < recovery_results()
    -- `slower_than_before` has a loss that lasts, and `slower_together` one that a cohort shares.
    AND streak < recovery_results() AND shared_loss IS NULL;
