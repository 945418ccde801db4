-- One row for each series that has a rate: its last result, and what its own past says.
CREATE VIEW own_levels AS
WITH early AS (
    SELECT
        stats_key, last_readings, lasting_best,
        [log_rate_in(each) FOR each IN first_readings[:results - 1]] AS logs,
        [unplaced(each) FOR each IN first_readings[:least(results - 1, level_results())]] AS start,
        [if(was_measured_again(each), 0, unplaced(each)) FOR each IN last_readings] AS recent
    FROM series_stats WHERE is_ok
),
floored AS (
    SELECT *, collapse_share() * rate_in(list_max(start)) AS floor_rate FROM early
),
summed AS (
    SELECT
        stats_key, rate_in(last_readings[2]) AS previous_rate,
        rate_in(list_min(recent)) AS lowest_rate, rate_in(list_max(recent)) AS highest_rate,
        noise_of(logs) AS own_noise, greatest(0, len(logs) - 1)::UTINYINT AS steps,
        rate_in(lasting_best) AS lasting_best_rate,
        list_avg([temperature_in(each) FOR each IN start]) AS level_temperature_c,
        rate_in(middle_of([each FOR each IN start IF rate_in(each) > floor_rate])) AS first_level
    FROM floored
)
SELECT
    stats_key, series, device, comparison_key, sort_key, is_current, results - 1 AS earlier,
    rate, previous_rate, lowest_rate, highest_rate, first_rate IS NOT NULL AS was_measured_again,
    temperature_c, is_too_hot, power_limit_w, pct_of_peak,
    hash(track, sku, source) AS lineage,
    hash(device, place_in(sort_key)) AS device_run,
    hash(place_in(sort_key), last_rows.node, sku) AS room,
    hash(comparison_key, driver_version, library_version, compiler_version) AS cohort,
    -- Like cards may sit in hosts with unlike links. `weak_links` judges those.
    hash(
        comparison_key, ecc_enabled IS false, split,
        if(op = 'host-copy', pcie_gen * 100 + pcie_width, NULL)
    ) AS peer_group,
    least_limit_of(op) AS least_limit,
    own_noise, steps, level_temperature_c, accepted_place, accepted_level, excused_rate,
    coalesce(accepted_level, first_level) AS set_level,
    -- The best of many results lie well above their level.
    lasting_best_rate * (1 - 3 * own_noise) AS lasting_rate,
    if(lasting_rate > set_level * (1 + lasting_gain()), lasting_rate, set_level) AS own_level
FROM summed
JOIN last_rows USING (stats_key)
JOIN peer_splits USING (device)
LEFT JOIN accepted_rates USING (series)
WHERE rate > 0 AND borrowed IS NOT true;
