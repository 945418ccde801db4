-- One row for each series that is slower than the sound devices of its group.
CREATE TABLE slower_than_peers AS
WITH device_runs AS (
    SELECT
        device_id, place,
        sum(count(is_slower_than_peers)) OVER this_run_and_later AS compared_cases,
        sum(count(*) FILTER (is_slower_than_peers)) OVER this_run_and_later AS slow_cases
    FROM speed_checks
    GROUP BY device_id, place
    WINDOW this_run_and_later AS (PARTITION BY device_id ORDER BY place DESC)
),
slow AS (
    SELECT
        speed_checks.*, compared_cases, cause_code, cause,
        coalesce(since, if(speed_checks.previous_rate >= peer_threshold, measured_at, first_at))
            AS since,
        was_measured_again OR coalesce(speed_checks.previous_rate < peer_threshold, false)
            AS is_confirmed,
        count(*) FILTER (is_confirmed) OVER (PARTITION BY device_id, place) AS confirmed_cases,
        is_chance_dip(slow_cases, compared_cases, 1 - rate / peer_rate) AS is_chance,
        -- Its peers got faster with software that it does not have yet, as after a canary.
        cause_code IN ('driver', 'library', 'compiler') AND NOT is_slower_than_before
            AND rate * peer_gain >= peer_threshold AS awaits_upgrade
    FROM speed_checks
    JOIN clues USING (series_id)
    JOIN device_runs USING (device_id, place)
    JOIN series_pasts USING (series_id)
    LEFT JOIN slow_streaks USING (series_id)
    WHERE against = 'peers'
)
SELECT
    'peer' AS kind,
    is_chance AND (NOT is_confirmed OR confirmed_cases <= chance_repeats(compared_cases))
        AS is_excused_by_chance,
    if(is_excused_by_chance OR awaits_upgrade, 'warn', 'fail') AS severity,
    if(is_excused_by_chance, 'retest', action_for(cause_code, is_confirmed)) AS action,
    cause_code, cause, device_id, comparison_key, run_id, measured_at, since,
    rate AS observed, peer_rate AS expected, peer_threshold AS threshold, sound_peers AS samples
FROM slow;
