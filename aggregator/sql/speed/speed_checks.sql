-- One row for each current series: how it stands against its own past, its peers, its reference
-- rate and its card's peak. NULL means too little data. `clues` and the files in rules/ are the
-- next steps.
CREATE TABLE speed_checks AS
SELECT
    own_past.*, run_id, measured_at, was_measured_again, previous_rate,
    peer_levels.comparison_key AS peer_key, peer_levels.peer_group AS peer_key_group,
    peers, sound_peers, peer_rate, peer_gain,
    peer_rate * (1 - peer_limit) * fair_share AS peer_threshold,
    -- An accepted rate stays accepted until it falls by half the limit more.
    coalesce(
        own_past.rate >= accepted_among_peers
            * (1 - recovery_share() * coalesce(peer_limit, assumed_limit())),
        false
    ) AS is_accepted,
    -- Of two devices, one can be found slow, but neither can be called sound.
    CASE
        WHEN own_past.rate < peer_threshold THEN NOT is_accepted
        WHEN peers >= fewest_like_devices() THEN false
    END AS is_slower_than_peers,
    reference_matches.* EXCLUDE (comparison_key, ecc_enabled, is_strong, is_tuned),
    -- A reference holds only at the power at which it was measured.
    is_strong AND is_capped(power_limit_w, reference_power_w) IS NOT true AS is_reference_binding,
    own_past.rate < reference_threshold AND NOT is_accepted AS is_under_reference,
    -- A rate falls at most as far as the power that it may draw.
    least_reference_share() * reference_rate * least(1, power_limit_w / reference_power_w)
        AS half_reference,
    is_tuned AND own_past.rate < half_reference AND NOT is_accepted AS is_far_under_reference,
    100 * own_past.rate / nullif(pct_of_peak, 0) AS peak_rate,
    is_large AND (is_aligned OR workloads.impl = 'fleetbench')
        AND pct_of_peak < least_pct_of_peak() AND NOT is_accepted AS is_far_under_peak,
    is_slower_than_before OR shared_loss IS NOT NULL OR is_slower_than_peers OR is_under_reference
        OR is_far_under_peak AS is_suspect,
    -- A weak reference can clear a card. One under it is judged only once someone accepts its rate.
    coalesce(is_slower_than_before, is_slower_than_peers) IS NOT NULL
        OR coalesce(is_reference_binding OR NOT is_under_reference AND reference_rate > 0, false)
        AS is_judged
FROM own_past
JOIN last_results USING (series_id, comparison_key, place)
JOIN workloads USING (comparison_key)
JOIN (SELECT series_id, previous_rate FROM series_pasts) USING (series_id)
LEFT JOIN reference_matches ON reference_matches.comparison_key = own_past.comparison_key
    AND reference_matches.ecc_enabled IS NOT DISTINCT FROM last_results.ecc_enabled
LEFT JOIN former_peers USING (series_id)
LEFT JOIN peer_levels ON peer_levels.comparison_key = coalesce(former_key, own_past.comparison_key)
    AND peer_levels.peer_group = coalesce(former_group, own_past.peer_group);
