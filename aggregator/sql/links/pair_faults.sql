-- One row for each GPU of each bad try between nodes that still stands, with what is to blame: its
-- `node`, the `network` between two groups, the `route` between two nodes, or an `unknown` end.
-- A node that only met a bad partner has no row. `bad_links` is the next step.
CREATE TABLE pair_faults AS
WITH sides AS (
    SELECT
        *,
        bool_and(has_passed) OVER try AS have_all_passed,
        min(last_pass) OVER try > sweep AS have_all_passed_since,
        max(if(is_good, sweep, 0)) OVER same_ends AS last_good,
        count(*) FILTER (NOT is_good) OVER same_ends AS bad_tries,
        -- A slow NIC, say, is blamed on its rail, and explains its node's other bad pairs too.
        bool_or(is_blamed) OVER (PARTITION BY sweep, node) AS is_culprit,
        node_group <> partner_group AND count(DISTINCT nodes) OVER (
            PARTITION BY test_id, sweep, node_group, partner_group
        ) >= 2 AS is_split
    FROM pair_checks
    WINDOW try AS (PARTITION BY try_id), same_ends AS (PARTITION BY test_id, nodes, node)
),
-- A split is over when any later pair between the same two groups is good.
joined_groups AS (
    SELECT DISTINCT own.test_id, own.sweep, own.node_group, other.node_group AS partner_group
    FROM (SELECT DISTINCT test_id, node, partner_node, last_good FROM sides) AS pair
    JOIN (SELECT DISTINCT test_id, sweep, node, node_group FROM pair_checks) AS own
        ON own.test_id = pair.test_id AND own.node = pair.node AND own.sweep < last_good
    JOIN (SELECT DISTINCT test_id, sweep, node, node_group FROM pair_checks) AS other
        ON other.test_id = pair.test_id AND other.node = partner_node AND other.sweep = own.sweep
    WHERE own.node_group <> other.node_group
),
blamed AS (
    SELECT
        sides.*, members, accepted_for,
        CASE
            WHEN NOT list_contains(suspects, node) THEN NULL
            WHEN is_blamed OR sides.fault = 'died' THEN 'node'
            WHEN NOT is_culprit AND bool_or(is_culprit) OVER (PARTITION BY try_id) THEN NULL
            WHEN NOT has_passed THEN 'unknown'
            WHEN have_all_passed THEN if(is_split, 'network', 'route')
        END AS blame
    FROM sides JOIN link_checks USING (try_id) WHERE NOT sides.is_good
),
standing AS (
    SELECT *, list_filter(members, lambda each: each.node = blamed.node) AS own_members
    FROM blamed
    WHERE blame IS NOT NULL AND (fault = 'wrong' OR CASE blame
        WHEN 'network' THEN
            (test_id, sweep, node_group, partner_group) NOT IN (FROM joined_groups)
        -- New partners clear the nodes and not the route, unless that was bad only once.
        WHEN 'route' THEN last_good < sweep AND (bad_tries > 1 OR NOT have_all_passed_since)
        ELSE last_pass <= sweep
    END)
)
SELECT
    try_id, node, member.device_id, member.comparison_key, blame,
    is_blamed AND fault <> 'died' AS is_confirmed,
    CASE
        WHEN blame = 'network' THEN
            least(node_group, partner_group) || ' and ' || greatest(node_group, partner_group)
        ELSE coalesce(partner_node, len(nodes) - 1 || ' other nodes')
    END AS partner
FROM (SELECT *, unnest(own_members) AS member FROM standing)
WHERE NOT list_has_any(accepted_for, [each.device_id FOR each IN own_members]);
