-- One row for each current series: its rate, and the level and the limit that it is held to. The
-- limit is NULL if it has too little past. `slowdowns` is the next step.
CREATE TABLE baselines AS
-- A series with a new kernel takes over the level of the older ones, so that a card that slows on
-- the night of an upgrade is still found.
WITH carried AS (
    SELECT
        series_id,
        max(old_level * factor * (1 - carry_allowance(devices))) AS carried_level,
        arg_max(old_accepted_among_peers * factor, old_place) AS carried_among_peers,
        arg_max(old_series_id, old_place) AS old_series_id,
        sum(old_results)::BIGINT AS old_results,
        min(devices) < fewest_like_devices() AND bool_and(was_sound) AS has_few_devices,
        max(slow_limit) AS old_limit
    FROM kernel_changes LEFT JOIN noises ON noises.comparison_key = old_key
    GROUP BY series_id
)
SELECT
    series_id, comparison_key, device_id, levels.place, levels.rate, peer_group, judged_from,
    levels.earlier_results, level_result_rate, old_series_id, noise,
    accepted_level IS NULL AND carried_level > coalesce(own_level, 0) AS is_carried,
    if(is_carried, carried_level, own_level) AS level,
    is_carried AND has_few_devices AS may_be_the_kernel,
    coalesce(accepted_among_peers, carried_among_peers) AS accepted_among_peers,
    -- A finding rests on the first and the recent results, however many lie between.
    least(
        levels.earlier_results + coalesce(old_results, 0), noise_results() + recent_results() - 1
    ) AS samples,
    if(samples >= fewest_earlier_results(), coalesce(noises.slow_limit, old_limit), NULL)
        AS slow_limit,
    least_limit_of(op) AS least_limit,
    -- `slowdowns_in` needs these to tell a warm room, or new software, from a slow card.
    coalesce(node, '') AS room,
    temperature_c - level_temperature_c AS warmer_c,
    is_too_hot,
    concat_ws(' ', driver_version, library_version, compiler_version) AS software
FROM levels
JOIN last_results USING (series_id, comparison_key, device_id, place, is_current)
JOIN (SELECT series_id, level_temperature_c FROM series_pasts) USING (series_id)
LEFT JOIN carried USING (series_id)
LEFT JOIN noises USING (comparison_key)
WHERE is_current;
