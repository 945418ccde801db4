-- One row for each device that stayed far under both its top clock and its power limit, in the last
-- run of a large matrix product that could tell. A sound card reaches one of the two, so this needs
-- no past, peer or reference.
CREATE TABLE low_clocks AS
WITH last_known AS (
    SELECT DISTINCT ON (device_id) device_id, run_id, measured_at, unnest(low_clock)
    FROM health_history WHERE is_clock_low IS NOT NULL
    ORDER BY turn DESC
),
explained AS (
    SELECT *, CASE
        WHEN list_has_any(reasons, ['sw_thermal', 'hw_thermal']) THEN ('heat', 'throttled by heat')
        WHEN list_has_any(reasons, ['hw_power_brake', 'hw_slowdown'])
            THEN ('power_brake', 'slowed by its hardware')
        WHEN is_clock_set(reasons) THEN ('clock_setting', 'its clock is set low')
        ELSE ('clock', 'its clock is stuck')
    END::STRUCT(code TEXT, words TEXT) AS why
    FROM last_known WHERE clock_mhz IS NOT NULL
)
SELECT
    'health' AS kind, 'fail' AS severity,
    action_for(why.code, true) AS action, why.code AS cause_code,
    format(
        '{}: {:,} of {:,} MHz under load, at {:.0f} of {:.0f} W',
        why.words, round(clock_mhz)::BIGINT, round(top_clock_mhz)::BIGINT, power_w, power_limit_w
    ) AS cause,
    device_id, run_id, measured_at,
    round(clock_mhz, -1) AS observed,  -- so that an accepted clock goes on reading the same
    top_clock_mhz AS expected, least_load_share() * top_clock_mhz AS threshold, 'MHz' AS unit,
    true AS is_state
FROM explained;
