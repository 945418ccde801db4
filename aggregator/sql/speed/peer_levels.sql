-- One row for each group of two or more peers: the rate of its sound devices, and the limit under
-- it. Sound devices are found from the fastest tenth, so slow ones hide nothing, however many they
-- are.
CREATE TABLE peer_levels AS
WITH whole_groups AS (
    SELECT
        comparison_key, peer_group,
        count(*) AS peers,
        median(fair_rate) AS middle_rate,
        robust_deviation(fair_rate) AS whole_deviation,
        list_reverse_sort(list(fair_rate)) AS fastest_first,
        greatest(
            fastest_first[greatest(2, ceil(peers / 10))::INTEGER],
            if(peers < 20, lone_best_share() * fastest_first[1], 0)
        ) AS fast_rate
    FROM peer_rates
    GROUP BY comparison_key, peer_group
    HAVING peers >= 2
),
sound_from AS (
    SELECT
        comparison_key, peer_group, peers, whole_deviation,
        greatest(
            sound_peer_share() * fast_rate,
            -- If most devices are slow, the line runs halfway between them and the fast ones.
            if(middle_rate < slow_majority_share() * fast_rate, (middle_rate + fast_rate) / 2, 0)
        ) AS least_sound_rate
    FROM whole_groups
),
sound_groups AS (
    SELECT
        comparison_key, peer_group, peers, least_sound_rate,
        count(*) AS sound_peers,
        median(fair_rate) AS peer_rate,
        median(gain) AS peer_gain,  -- over their own levels: 1.1 is 10% faster
        -- A few slow devices do not widen a robust deviation, and leaving them out would narrow it.
        if(4 * sound_peers >= 3 * peers, whole_deviation, robust_deviation(fair_rate)) / peer_rate
            AS spread
    FROM peer_rates JOIN sound_from USING (comparison_key, peer_group)
    WHERE fair_rate >= least_sound_rate
    GROUP BY comparison_key, peer_group, peers, least_sound_rate, whole_deviation
)
SELECT
    sound_groups.*,
    -- The spread between devices is never taken as less than one device's noise from run to run.
    greatest(
        peer_limit_of(greatest(spread, noise), peers),
        least_limit_of(op), least_peer_limit_of(rated_power_w)
    ) AS peer_limit
FROM sound_groups JOIN workloads USING (comparison_key) LEFT JOIN noises USING (comparison_key);
