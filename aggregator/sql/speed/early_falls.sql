-- One row for each series that fell with half of its like devices, within its first five results.
-- One card's first result may be lucky, but not those of so many. So the results from `fallen_from`
-- on set no level, or a fleet that slowed on its second night would pass on its third.
CREATE TABLE early_falls AS
WITH verified AS NOT MATERIALIZED (
    SELECT series_id, comparison_key FROM last_results WHERE status = 'ok'
),
like_devices AS (
    SELECT comparison_key, count(*) AS devices FROM verified GROUP BY comparison_key
),
firsts AS (
    SELECT series_id, rate AS first_rate FROM readings WHERE number = 1
),
falls AS (
    SELECT
        series_id, number, 1 - rate / first_rate AS fall, devices,
        count(*) OVER together AS fallen,
        median(fall) OVER together AS middle_fall,
        stddev_samp(fall) OVER together AS deviation
    FROM readings JOIN firsts USING (series_id)
    JOIN verified USING (series_id) JOIN like_devices USING (comparison_key)
    WHERE number <= level_results() AND fall > cohort_share() * assumed_limit()
        AND step > fall / 2  -- most of the fall came with this result
    WINDOW together AS (PARTITION BY comparison_key, number)
)
SELECT series_id, min(number) AS fallen_from, min(fall) AS fall
FROM falls
WHERE fallen >= greatest(fewest_like_devices(), devices / 2)
    -- Those that are picked out for having fallen agree more than they would by chance.
    AND middle_fall > if(fallen < devices, 2, 1) * agreement_limit(deviation, fallen)
GROUP BY series_id;
