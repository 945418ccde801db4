-- One row for each GPU of each bad try within a node that still stands, with what is to blame: the
-- `gpu`, a `link` or the `node`. `bad_links` is the next step.
CREATE TABLE node_faults AS
WITH tries AS (
    SELECT
        *, nodes[1] AS node,
        -- Wrong data may show only once in many tries, so no pass ends it.
        NOT is_good AND len(accepted_for) = 0 AND (fault = 'wrong' OR sweep > coalesce(
            max(sweep) FILTER (is_good)
                OVER (PARTITION BY test_id, nodes, if(scope = 'path', device_ids, NULL)),
            0
        )) AS is_open
    FROM link_checks WHERE len(nodes) = 1
),
-- A path goes with either of its GPUs. Wrong data goes only when one of them is swapped or retired.
ends AS (
    SELECT
        try.*, pci_bus_id,
        list_filter(device_ids, lambda other: other <> try.device_id)[1] AS partner_id
    FROM (SELECT *, unnest(device_ids) AS device_id FROM tries) AS try
    JOIN device_status AS device USING (device_id)
    QUALIFY NOT bool_or(
        if(fault = 'wrong', state = 'retired', scope = 'path'
            AND (state = 'retired' OR device.node <> try.node))
    ) OVER (PARTITION BY try_id)
),
-- A link is both directions between two GPUs. Where some links are direct, good ones through the
-- host say nothing of those.
links AS (
    SELECT
        test_id, node, device_id, partner_id, count(*) FILTER (is_open) AS bad_tries,
        bad_tries > 0 AS is_bad, bool_or(link_kind <> 'host') AS is_direct
    FROM ends WHERE scope = 'path'
    GROUP BY test_id, node, device_id, partner_id
    QUALIFY is_bad OR is_direct OR bool_or(is_direct) OVER (PARTITION BY test_id, node) IS NOT true
),
shares AS (
    SELECT test_id, node, device_id, avg(is_bad::INTEGER) AS bad_share FROM links GROUP BY ALL
),
-- Most of a culprit's links are bad, and two of the partners at their other ends fare better.
culprits AS (
    SELECT links.test_id, links.node, links.device_id
    FROM links JOIN shares AS own USING (test_id, node, device_id)
    JOIN shares AS other
        ON other.test_id = links.test_id AND other.node = links.node
            AND other.device_id = partner_id
    WHERE is_bad AND own.bad_share > greatest(0.5, other.bad_share)
    GROUP BY ALL HAVING count(*) >= 2
),
explained AS (
    SELECT
        *,
        CASE
            WHEN (test_id, node, device_id) IN (FROM culprits) THEN 'gpu'
            WHEN (test_id, node, partner_id) IN (FROM culprits) THEN 'partner'
        END AS culprit
    FROM links
),
blamed_links AS (
    SELECT
        test_id, node, device_id, partner_id, bad_tries,
        coalesce(culprit, if(
            avg(is_bad::INTEGER) OVER rest > 0.5 AND count(*) OVER rest > 2, 'node', 'link'
        )) AS blame
    FROM explained
    WINDOW rest AS (PARTITION BY test_id, node, culprit)
)
SELECT
    try_id, ends.node, ends.device_id,
    members[greatest(1, list_position([each.device_id FOR each IN members], ends.device_id))]
        .comparison_key AS comparison_key,
    coalesce(blame, 'node') AS blame,
    -- One bad try may be chance. An import may hold several collectives of the node.
    CASE blame
        WHEN 'link' THEN bad_tries
        ELSE count(*) OVER (PARTITION BY ends.device_id, ends.source, scope)
    END >= 2 AS is_confirmed,
    if(scope = 'path', coalesce(partner.pci_bus_id, ends.partner_id), NULL) AS partner
FROM ends
LEFT JOIN blamed_links USING (test_id, node, device_id, partner_id)
LEFT JOIN device_status AS partner ON partner.device_id = ends.partner_id
WHERE is_open AND blame IS DISTINCT FROM 'partner';
