-- One row for each report: the share of its devices that were verified within `--max-age`, and the
-- nodes of the others, those that have waited longest first.
CREATE VIEW shown_freshness AS
WITH each_node AS (
    SELECT
        node, count(*) AS devices, count(*) FILTER (NOT stale) AS verified,
        min(coalesce(last_verified_at, '-infinity')) AS oldest
    FROM device_status ANTI JOIN hidden_devices USING (device_id)
    WHERE state <> 'retired'
    GROUP BY node
)
SELECT
    coalesce(sum(each_node.devices), 0)::BIGINT AS devices,
    coalesce(sum(each_node.verified), 0)::BIGINT AS verified,
    sum(each_node.verified) / sum(each_node.devices) AS share,
    coalesce(
        list(node ORDER BY oldest, naturally(node))
            FILTER (each_node.verified < each_node.devices AND node IS NOT NULL),
        []
    ) AS overdue_nodes,
    epoch(max_age()) AS max_age_s
FROM each_node;
