-- One row for each of `slow_series`: when that began, and the clues to why. It takes two passes
-- over the history.
CREATE VIEW slow_spells AS
WITH slow AS MATERIALIZED (
    SELECT
        stats_key, device_id, accepted_place,
        level * (1 - excuse - coalesce(crossed_limit / 2, member_limit)) AS good_rate
    FROM slow_series JOIN device_status USING (device)
),
their_rows AS (
    FROM results WHERE device_id IN (SELECT device_id FROM slow)
),
trail AS MATERIALIZED (
    SELECT stats_key, place, measured_at, rate >= good_rate OR place < accepted_place AS is_good
    FROM keyed('their_rows') JOIN slow USING (stats_key)
),
last_good AS MATERIALIZED (
    SELECT stats_key, max(place) AS place, arg_max(measured_at, place) AS measured_at
    FROM trail WHERE is_good GROUP BY stats_key
),
first_slow AS MATERIALIZED (
    SELECT
        stats_key, min(trail.place) AS place, arg_min(trail.measured_at, trail.place) AS measured_at
    FROM trail LEFT JOIN last_good USING (stats_key)
    WHERE trail.place > coalesce(last_good.place, 0)
    GROUP BY stats_key
),
-- Picking rows by their times spares reading the other columns of all the rest.
candidates AS (
    FROM results WHERE measured_at IN (
        SELECT measured_at FROM last_good UNION ALL SELECT measured_at FROM first_slow
    )
),
ends AS MATERIALIZED (
    SELECT DISTINCT ON (stats_key, place) stats_key, place, conditions_of(found) AS conditions
    FROM keyed('candidates') AS found
),
-- The cases in which our own kernel is as fast as before, on the devices that are slow.
own_kernels AS (
    SELECT DISTINCT device, case_id
    FROM series_status JOIN kinds USING (comparison_key)
    WHERE impl = 'fleetbench' AND earlier > 0 AND NOT is_in_spell
        AND device IN (SELECT device FROM slow_series)
),
-- `clues_to` repeats its arguments many times, so they must be plain columns to be planned quickly.
compared AS (
    SELECT
        slow.stats_key, coalesce(first_slow.measured_at, present.measured_at) AS since,
        symptoms_of(present) AS symptoms, bare_loss, began.conditions AS began,
        coalesce(good.conditions, conditions_of(old)) AS was,
        present.impl <> 'fleetbench' AND own_kernels.device IS NOT NULL AS is_library_alone
    FROM slow_series AS slow
    JOIN last_rows AS present USING (stats_key)
    LEFT JOIN (first_slow JOIN ends AS began USING (stats_key, place)) USING (stats_key)
    LEFT JOIN (last_good JOIN ends AS good USING (stats_key, place)) USING (stats_key)
    LEFT JOIN last_rows AS old ON old.stats_key = old_stats_key
    LEFT JOIN own_kernels
        ON own_kernels.device = slow.device AND own_kernels.case_id = present.case_id
)
SELECT
    stats_key, since, clues_to(symptoms, bare_loss, began, was, 'was', is_library_alone) AS clues
FROM compared;
