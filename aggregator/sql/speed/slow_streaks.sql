-- One row for each series that has slowed, alone or with its cohort: when that began, and what it
-- ran under at its level, in its last good result and in its first slow one. `contrasts` is the
-- next step.
CREATE TABLE slow_streaks AS
WITH slowed AS (
    SELECT
        series_id, judged_from, level_result_rate,
        level * (1 - heat_allowance - coalesce(recovery_share() * crossed_limit, member_limit))
            AS good_rate
    FROM own_past WHERE crossed_limit IS NOT NULL OR shared_loss IS NOT NULL
),
their_readings AS MATERIALIZED (
    SELECT
        series_id, place, measured_at, rate = level_result_rate AS is_level,
        max(place) FILTER (rate >= good_rate OR place < judged_from) OVER (PARTITION BY series_id)
            AS good_place
    FROM readings JOIN slowed USING (series_id)
),
turning_points AS MATERIALIZED (
    SELECT
        series_id, 'level' AS role, min(place) AS place,
        arg_min(measured_at, place) AS measured_at
    FROM their_readings WHERE is_level GROUP BY series_id
    UNION ALL
    SELECT series_id, 'last_good', place, measured_at
    FROM their_readings WHERE place = good_place
    UNION ALL
    SELECT series_id, 'first_slow', min(place), arg_min(measured_at, place)
    FROM their_readings WHERE place > coalesce(good_place, 0) GROUP BY series_id
),
conditions AS (
    SELECT
        series_id, role, turning_points.measured_at,
        {
            clock_mhz: clock_mhz, memory_clock_mhz: memory_clock_mhz, temperature_c: temperature_c,
            power_limit_w: power_limit_w, driver_version: driver_version, vbios: vbios,
            library_version: library_version, compiler_version: compiler_version,
            algorithm: algorithm
        } AS ran_under
    FROM results_at('turning_points') JOIN turning_points USING (series_id, place)
)
SELECT
    series_id,
    any_value(measured_at) FILTER (role = 'first_slow') AS since,
    any_value(ran_under) FILTER (role = 'level') AS at_level,
    any_value(ran_under) FILTER (role = 'last_good') AS last_good,
    any_value(ran_under) FILTER (role = 'first_slow') AS first_slow
FROM conditions
GROUP BY series_id;
