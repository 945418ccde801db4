-- One row for each card that was swapped for another. The other must be new to the node: when a
-- card falls off the bus, its neighbour may move up to its address.
CREATE VIEW replacements AS
WITH sharing AS MATERIALIZED (
    SELECT device_id, node, pci_bus_id FROM last_seen
    WHERE sku IS NOT NULL AND node IS NOT NULL AND pci_bus_id IS NOT NULL
    QUALIFY count(*) OVER (PARTITION BY node, pci_bus_id) > 1
),
their_rows AS (
    FROM results WHERE device_id IN (SELECT device_id FROM sharing)
),
stays AS MATERIALIZED (
    SELECT device_id, node, sharing.pci_bus_id, min(place) AS came_in, max(place) AS left_after
    FROM keyed('their_rows') JOIN sharing USING (device_id, node)
    WHERE status NOT IN ('lost', 'pending')
    GROUP BY ALL
)
SELECT old.device_id, first(new.device_id ORDER BY new.came_in, new.device_id) AS replaced_by
FROM stays AS old JOIN stays AS new USING (node, pci_bus_id)
WHERE new.came_in > old.left_after
GROUP BY old.device_id;
