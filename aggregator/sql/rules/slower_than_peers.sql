-- One row for each series that is slower than the sound devices of its group.
CREATE TABLE slower_than_peers AS
WITH device_runs AS (
    SELECT
        device_id, place,
        count(is_slower_than_peers) AS compared_cases,
        count(*) FILTER (is_slower_than_peers) AS slow_cases
    FROM speed_checks
    GROUP BY device_id, place
),
slow AS (
    SELECT
        speed_checks.*, compared_cases, cause_code, cause, coalesce(since, first_at) AS since,
        was_measured_again OR coalesce(speed_checks.previous_rate < peer_threshold, false)
            AS is_confirmed,
        count(*) FILTER (is_confirmed) OVER (PARTITION BY device_id, place) AS confirmed_cases,
        is_chance_dip(slow_cases, compared_cases, 1 - rate / peer_rate) AS is_chance
    FROM speed_checks
    JOIN clues USING (series_id)
    JOIN device_runs USING (device_id, place)
    JOIN series_pasts USING (series_id)
    LEFT JOIN slow_streaks USING (series_id)
    WHERE against = 'peers'
)
SELECT
    'peer' AS kind,
    if(
        is_chance AND (NOT is_confirmed OR confirmed_cases <= chance_repeats(compared_cases)),
        'warn', 'fail'
    ) AS severity,
    if(severity = 'warn', 'retest', action_for(cause_code, is_confirmed)) AS action,
    cause_code, cause, device_id, comparison_key, run_id, measured_at, since,
    rate AS observed, peer_rate AS expected, peer_threshold AS threshold, sound_peers AS samples
FROM slow;
