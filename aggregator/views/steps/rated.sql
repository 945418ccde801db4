-- One row for each series that has a rate. The current one is what its device last ran.
CREATE VIEW rated AS
WITH merged AS (
    SELECT
        series, device, alike, track,
        sum(results)::BIGINT AS results,
        min(first_moment) AS first_moment,
        hash(series, max(last_moment)) AS last_row,
        arg_max(last_rate, last_moment) AS rate,
        arg_max(last_software, last_moment) AS software,
        sum(sum_rate) / sum(results) AS mean_rate,
        max(best_rate) FILTER (NOT is_accepted) AS best_rate
    FROM tallies
    WHERE is_ok AND last_rate > 0
    GROUP BY series, device, alike, track
),
versions AS (
    SELECT alike, software, count(*) AS devices FROM merged GROUP BY ALL
)
SELECT
    merged.* EXCLUDE (software) REPLACE (greatest(best_rate, own_rate) AS best_rate),
    judged_row,
    last_row = judged_row AS is_current,
    first_moment > first_verified AS has_restarted,
    -- Like devices on the same driver, library and compiler. Rare combinations share a cohort.
    hash(alike, if(devices >= 3, software, NULL)) AS cohort
FROM merged
JOIN tracks USING (track)
JOIN versions USING (alike, software)
LEFT JOIN accepted USING (series);
