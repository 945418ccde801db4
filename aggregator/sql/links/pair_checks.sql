-- One row for each node of each try between nodes: whether the node passed in that sweep, its group
-- and whether it is to blame. A group is the nodes that good pairs connect, and goes by the first
-- of them. `pair_faults` is the next step.
CREATE TABLE pair_checks AS
WITH RECURSIVE sides AS MATERIALIZED (
    SELECT
        try_id, test_id, sweep, nodes, node, fault, is_good,
        if(scope = 'pair', if(node = nodes[1], nodes[2], nodes[1]), NULL) AS partner_node,
        bool_or(is_good) OVER (PARTITION BY test_id, sweep, node) AS has_passed,
        NOT bool_and(is_good) OVER (PARTITION BY test_id, sweep) AS has_bad_pair
    FROM link_checks, unnest(nodes) AS each (node) WHERE len(nodes) > 1
),
good_pairs AS MATERIALIZED (
    SELECT DISTINCT test_id, sweep, node, partner_node FROM sides
    WHERE is_good AND has_bad_pair AND partner_node IS NOT NULL
),
reached AS (
    SELECT test_id, sweep, node AS first_node, node FROM good_pairs
    GROUP BY ALL HAVING node < min(partner_node)
    UNION
    SELECT test_id, sweep, first_node, partner_node
    FROM reached JOIN good_pairs USING (test_id, sweep, node) WHERE partner_node > first_node
),
groups AS MATERIALIZED (
    SELECT
        test_id, sweep, node, min(first_node) AS node_group,
        count(DISTINCT node_group) OVER (PARTITION BY test_id, sweep) AS all_groups
    FROM reached GROUP BY test_id, sweep, node
),
grouped AS (
    SELECT
        sides.* EXCLUDE (has_bad_pair), own.node_group, other.node_group AS partner_group,
        -- A node that is bad only with one group may itself be sound, and belong to another.
        NOT has_passed AND count(DISTINCT partner_node) OVER in_sweep >= 2
            AND count(DISTINCT other.node_group) OVER in_sweep
                = max(other.all_groups) OVER in_sweep AS is_shown_bad
    FROM sides
    LEFT JOIN groups AS own USING (test_id, sweep, node)
    LEFT JOIN groups AS other
        ON other.test_id = sides.test_id AND other.sweep = sides.sweep
            AND other.node = partner_node
    WINDOW in_sweep AS (PARTITION BY sides.test_id, sides.sweep, sides.node)
)
SELECT
    * EXCLUDE (is_shown_bad),
    -- The blame lasts until the node passes, whomever it meets meanwhile.
    max(if(is_shown_bad, sweep, 0)) OVER so_far > max(if(has_passed, sweep, 0)) OVER so_far
        AS is_blamed,
    max(if(has_passed, sweep, 0)) OVER (PARTITION BY test_id, node) AS last_pass
FROM grouped
WINDOW so_far AS (PARTITION BY test_id, node ORDER BY sweep);
