-- One row for each result with a digest that most of three or more devices do not share.
CREATE VIEW outvoted_results AS
WITH clear_winners AS (
    SELECT digest_group, output_digest AS winner FROM disputed_digests WHERE is_clear_majority
),
close_groups AS (
    SELECT digest_group, count(DISTINCT device_id) AS all_devices
    FROM disputed_results ANTI JOIN clear_winners USING (digest_group)
    GROUP BY digest_group
),
majorities AS (
    SELECT digest_group, output_digest, count(DISTINCT device_id) AS devices
    FROM disputed_results JOIN close_groups USING (digest_group)
    GROUP BY digest_group, output_digest, all_devices
    HAVING all_devices >= fewest_like_devices() AND 2 * devices > all_devices
),
-- Devices that gave two digests may make two majorities. The larger wins, and at a tie neither.
close_winners AS (
    SELECT digest_group, output_digest AS winner FROM majorities
    QUALIFY count(*) OVER (PARTITION BY digest_group ORDER BY devices DESC) = 1
)
SELECT disputed_results.* EXCLUDE (digest_group, output_digest)
FROM disputed_results JOIN (FROM clear_winners UNION ALL FROM close_winners) USING (digest_group)
WHERE output_digest <> winner;
