-- One row for each card that was swapped for another. The other must be new to the node: when a
-- card falls off the bus, its neighbour may move up to its address.
CREATE TABLE replacements AS
SELECT old.device_id, first(new.device_id ORDER BY new.came_in, new.device_id) AS replaced_by
FROM stays AS old
JOIN last_seen AS slot USING (device_id, node)
JOIN stays AS new ON new.node = slot.node AND new.first_address = slot.pci_bus_id
WHERE new.came_in > old.last_in
GROUP BY old.device_id;
