-- One row for each series that is judged for speed: its latest rate, and the level that it should
-- reach by its own past. `baselines` is the next step.
-- The level is built up in this order: `first_level` from its first results, `set_level` after any
-- `accept`, `past_level` after any lasting gain, and `own_level` after any move or power cap.
CREATE TABLE levels AS
SELECT
    series_id, comparison_key, device_id, place, is_current, rate,
    earlier_results, own_noise, steps, accepted_level, accepted_among_peers,
    -- What came before an accepted result, a move or a cap is settled.
    greatest(accepted_place, from_place, 0) AS judged_from,
    -- Only `accept` lowers a level, so a lasting slowdown never becomes normal by itself.
    coalesce(accepted_level, first_level) AS set_level,
    -- The best of many results lie above their level, so three deviations are taken off.
    lasting_best * (1 - 3 * own_noise) > set_level * (1 + lasting_gain()) AS has_gained,
    if(has_gained, lasting_best * (1 - 3 * own_noise), set_level) AS past_level,
    greatest(past_level * coalesce(kept_share, 1), new_level) AS own_level,
    -- The rate of the result that the level comes from, by which `slow_streaks` finds that result.
    CASE
        WHEN own_level = new_level THEN new_level
        WHEN has_gained THEN lasting_best
        ELSE set_level
    END AS level_result_rate,
    -- Peers have the same `--peer-by` values, ECC mode and power policy. For a host copy they also
    -- have the same host, and a like link. `weak_links` judges the link.
    concat_ws(
        ' ', peer_labels, if(latest.ecc_enabled, NULL, 'ECC ' || latest.ecc_enabled),
        if(is_policy AND latest.power_limit_w = cap.power_limit_w, cap.power_limit_w || ' W', NULL),
        if(op = 'host-copy', concat(node, ' PCIe ', latest.pcie_gen, ' x', latest.pcie_width), NULL)
    ) AS peer_group
FROM last_results AS latest
JOIN series_pasts USING (series_id)
JOIN (SELECT device_id, peer_labels FROM device_readings) USING (device_id)
LEFT JOIN (SELECT device_id, power_limit_w, is_policy FROM capped_devices) AS cap USING (device_id)
LEFT JOIN accepted_rates USING (series_id)
LEFT JOIN fresh_starts USING (series_id)
WHERE status = 'ok' AND rate > 0
    -- Another architecture's kernel is run to test the kernel, and says nothing of the card's
    -- speed.
    AND comparison_key NOT IN (SELECT comparison_key FROM workloads WHERE borrowed);
