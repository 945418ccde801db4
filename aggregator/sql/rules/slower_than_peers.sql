-- One row for each series that is slower than the sound devices of its group.
-- Skipped if `behind_peers` is empty.
CREATE VIEW slower_than_peers AS
WITH others AS (
    SELECT
        device_run, count(is_slow_for_its_peers) AS compared_cases,
        list(case_id) FILTER (impl = 'fleetbench' AND NOT is_slow_for_its_peers) AS sound_cases
    FROM series_status JOIN kinds USING (comparison_key)
    WHERE device IN (SELECT device FROM behind_peers)
    GROUP BY device_run
),
usual AS (
    SELECT peer_group, usual_conditions(peer) AS conditions
    FROM peer_members JOIN peer_levels USING (peer_group) JOIN last_rows AS peer USING (stats_key)
    WHERE fair_rate >= cut AND peer_group IN (SELECT peer_group FROM behind_peers)
    GROUP BY peer_group
),
compared AS (
    SELECT
        slow.*, compared_cases, device_id, run_id, measured_at, coalesce(since, first_at) AS since,
        symptoms_of(present) AS symptoms, conditions_of(present) AS own_conditions, conditions,
        impl <> 'fleetbench' AND list_contains(sound_cases, case_id) AS is_library_alone
    FROM behind_peers AS slow
    JOIN others USING (device_run)
    JOIN usual USING (peer_group)
    JOIN last_rows AS present USING (stats_key)
    LEFT JOIN slow_spells USING (stats_key)
),
explained AS (
    SELECT
        *,
        clues_to(
            symptoms, 1 - rate / peer_rate, own_conditions, conditions, 'peers', is_library_alone
        ) AS found_clues
    FROM compared
)
SELECT
    'peer' AS kind, device_id, comparison_key, run_id, measured_at, since,
    if(
        NOT is_repeated AND is_lone_dip(cases_behind, compared_cases, 1 - rate / peer_rate),
        'warn', 'fail'
    ) AS severity,
    cause_code_of(found_clues) AS cause_code, cause_of(found_clues) AS cause,
    if(severity = 'warn', 'retest', action_for(cause_code, is_repeated)) AS action,
    rate AS observed, peer_rate AS expected, peer_threshold AS threshold, sound_peers AS samples
FROM explained;
