-- One row for each node that has a name, worst first, with its rack.
SELECT node, rack, verdict, sku, devices, reason
FROM shown_nodes JOIN (SELECT node, min(rack) AS rack FROM page_devices GROUP BY node) USING (node)
ORDER BY verdict <> 'fail', verdict = 'pass', failing DESC, naturally(node)
