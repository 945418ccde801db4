-- One row for each current series whose test was slower than its peers with an older kernel, while
-- most of those peers have not run the new one. It is still held against them, or a retest of the
-- slow cards alone would clear them.
CREATE TABLE former_peers AS
WITH was_slow AS (
    SELECT device_id, case_id, impl, comparison_key, peer_group, place, peers
    FROM levels
    JOIN peer_levels USING (comparison_key, peer_group)
    JOIN workloads USING (comparison_key)
    WHERE NOT is_current AND rate < peer_rate * (1 - peer_limit) AND accepted_among_peers IS NULL
)
SELECT DISTINCT ON (series_id)
    series_id, was_slow.comparison_key AS former_key, was_slow.peer_group AS former_group
FROM (FROM levels WHERE is_current) AS now
JOIN workloads USING (comparison_key)
LEFT JOIN peer_levels USING (comparison_key, peer_group)
JOIN was_slow USING (device_id, case_id, impl)
WHERE 2 * coalesce(peer_levels.peers, 1) < was_slow.peers
ORDER BY was_slow.place DESC;
