-- One row for each test, node and way: the rate that its tries should reach.
-- It is the best that any sweep of that node has shown, so a retest of two bad nodes does not clear
-- them, and a lasting slowdown never becomes normal by itself.
CREATE TABLE link_levels AS
WITH cells AS (
    SELECT
        test_id, sweep, way, link_kind, scope, gpus, nodes, device_ids,
        max(rate) AS rate,
        count(DISTINCT device_ids[1]) OVER (PARTITION BY test_id, sweep, nodes) AS senders
    FROM link_tries WHERE rate > 0
    GROUP BY test_id, sweep, way, link_kind, scope, gpus, nodes, device_ids
),
-- A node's own tries are held against each other, and pairs against all pairs of the sweep.
sweeps AS (
    SELECT
        test_id, sweep, way, link_kind, scope, list_distinct(flatten(list(nodes))) AS pool,
        count(DISTINCT device_ids[1]) AS ends, count(*) AS cells,
        CASE
            WHEN scope <> 'path' OR link_kind = 'nvlink' THEN quantile_disc(rate, sound_quantile())
            WHEN ends < fewest_cards_on_a_node() THEN min(rate)
            -- Switches and sockets slow some sound paths. So this is the slowest rate that remains
            -- when as many paths as one GPU has are left out.
            ELSE list_sort(list(rate))[least(count(*), 2 * count(*) // ends + 1)]
        END AS rate
    FROM cells WHERE scope <> 'path' OR senders = gpus
    GROUP BY test_id, sweep, way, link_kind, scope, if(len(nodes) = 1, nodes[1], NULL)
),
own_levels AS (
    SELECT
        test_id, node, way, link_kind, scope, max(rate) AS own_level, sum(cells) AS cells,
        arg_max(sweep, (rate, -sweep)) AS level_sweep
    FROM sweeps, unnest(pool) AS each (node)
    GROUP BY ALL
),
hosts AS (
    SELECT node, (max(pcie_gen), max(pcie_width))::TEXT AS wiring FROM device_readings
    GROUP BY node HAVING count(pcie_gen) > 0
)
SELECT
    test_id, node, way, level_sweep,
    -- NVLinks are alike in all like nodes.
    greatest(own_level, if(
        link_kind IN ('nvlink', 'xgmi') AND scope IN ('path', 'node'),
        quantile_disc(own_level, 0.75) OVER like_nodes
            * if(count(*) OVER like_nodes < fewest_like_devices(), lone_best_share(), 1),
        NULL
    )) AS level,
    -- Hosts differ in how their PCIe is wired, so only a large loss counts against other hosts.
    if(
        scope IN ('path', 'node') AND count(*) OVER like_hosts >= fewest_like_devices(),
        median(own_level) OVER like_hosts, NULL
    ) AS host_level,
    host_level * (1 - host_limit(wiring IS NOT NULL)) AS host_floor
FROM own_levels LEFT JOIN hosts USING (node)
WINDOW like_nodes AS (PARTITION BY test_id, way), like_hosts AS (PARTITION BY test_id, way, wiring)
-- A lone try has nothing to be held against.
QUALIFY cells > 1 OR host_level IS NOT NULL
    OR link_kind IN ('nvlink', 'xgmi') AND scope = 'node' AND count(*) OVER like_nodes > 1;
