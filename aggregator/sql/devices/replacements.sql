-- One row for each card that was swapped for another. The other must have come to the node at that
-- address: when a card falls off the bus, its neighbour may move up to its address.
CREATE TABLE replacements AS
SELECT old.device_id, first(new.device_id ORDER BY new.came_in, new.device_id) AS replaced_by
FROM stays AS old
JOIN last_seen AS slot USING (device_id, node)
JOIN stays AS new ON new.node = slot.node AND new.first_address = slot.pci_bus_id
-- Another tool may know the same card by another id.
WHERE new.source = old.source
    AND (new.came_in > old.last_in
        -- The card that was there before has been put back.
        OR new.last_in > old.last_in AND new.first_address = old.first_address
            AND new.serial <> old.serial)
    -- MIG gives the same card new ids, which must not end its wrong results.
    AND NOT (coalesce(new.serial = old.serial, false)
        AND old.device_id IN (SELECT device_id FROM unaccepted_wrong_results))
GROUP BY old.device_id;
