-- One row for each suspect series and each thing that it is held against: 'was' for its own past,
-- 'peers' or 'reference'. It sets what the series ran under beside what that did. `clues` is next.
CREATE TABLE contrasts AS
WITH suspects AS MATERIALIZED (
    FROM speed_checks WHERE is_suspect
),
-- Sensors are held against those at the level, which shows a slow drift. Versions are held against
-- those just before the slowdown, as an upgrade long before it or after it is not its cause.
against_past AS (
    SELECT
        suspects.series_id, 'was' AS against, whole_loss AS loss,
        coalesce(at_level.clock_mhz, last_good.clock_mhz, old.clock_mhz) AS clock_mhz,
        coalesce(at_level.memory_clock_mhz, last_good.memory_clock_mhz, old.memory_clock_mhz)
            AS memory_clock_mhz,
        coalesce(at_level.temperature_c, last_good.temperature_c, old.temperature_c)
            AS temperature_c,
        coalesce(at_level.power_limit_w, last_good.power_limit_w, old.power_limit_w)
            AS power_limit_w,
        coalesce(last_good.driver_version, old.driver_version) AS driver_version,
        coalesce(last_good.library_version, old.library_version) AS library_version,
        coalesce(last_good.compiler_version, old.compiler_version) AS compiler_version,
        coalesce(last_good.vbios, old.vbios) AS vbios,
        last_good.algorithm,
        first_slow
    FROM suspects
    JOIN slow_streaks USING (series_id)
    -- A series with a new kernel may have no good result of its own.
    LEFT JOIN last_results AS old ON old.series_id = old_series_id AND old.status = 'ok'
),
behind_peers AS (
    SELECT series_id, rate, peer_rate, peer_key AS comparison_key, peer_key_group AS peer_group
    FROM suspects WHERE is_slower_than_peers
),
sound_peers AS (
    SELECT
        comparison_key, peer_group,
        median(COLUMNS('^(clock_mhz|memory_clock_mhz|temperature_c|power_limit_w)$')),
        mode(COLUMNS('^(driver_version|library_version|compiler_version|vbios|algorithm)$'))
    FROM peer_rates
    SEMI JOIN behind_peers USING (comparison_key, peer_group)
    JOIN peer_levels USING (comparison_key, peer_group)
    JOIN (FROM last_results WHERE status = 'ok') USING (series_id, comparison_key)
    WHERE fair_rate >= least_sound_rate
    GROUP BY comparison_key, peer_group
),
against_peers AS (
    SELECT
        series_id, 'peers' AS against, 1 - rate / peer_rate AS loss,
        sound_peers.* EXCLUDE (comparison_key, peer_group)
    FROM behind_peers JOIN sound_peers USING (comparison_key, peer_group)
),
against_reference AS (
    SELECT series_id, 'reference' AS against, reference_power_w AS power_limit_w
    FROM suspects WHERE is_under_reference OR is_far_under_peak
)
FROM against_past UNION ALL BY NAME FROM against_peers UNION ALL BY NAME FROM against_reference;
