-- One row for each heat map of a node, under the number of its first device. A test of paths has a
-- map from GPU to GPU. The tests of a collective share one, with a column for each partner.
WITH cells AS (
    SELECT *, unnest(nodes) AS own_node FROM shown_link_cells
),
placed AS (
    SELECT
        own_node AS node, scope = 'path' AS is_path, if(is_path, test, op) AS title,
        if(is_path, 'GPU ' || gpu, replace(test, op || ', ', '')) AS "row",
        CASE scope
            WHEN 'path' THEN partner_gpu::TEXT
            WHEN 'node' THEN 'within the node'
            ELSE array_to_string(list_filter(nodes, lambda other: other <> own_node), ',')
        END AS "column",
        rate, expected, fault, link_kind, measured_at
    FROM cells
)
SELECT
    number, title, is_path, floor(epoch(max(measured_at)) / 60)::BIGINT AS minute,
    list(
        ["row", "column", fault, link_kind] ORDER BY "row", "column", fault, rate
    ) AS names,
    list([as_printed(rate), as_printed(expected)] ORDER BY "row", "column", fault, rate) AS rates
FROM placed JOIN (SELECT node, min(number) AS number FROM page_devices GROUP BY node) USING (node)
WHERE number BETWEEN $first AND $last
GROUP BY number, title, is_path
ORDER BY number, NOT is_path, title
