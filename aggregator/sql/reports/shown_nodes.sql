-- One row for each node that has a shown device.
CREATE VIEW shown_nodes AS
FROM nodes
WHERE EXISTS (
    FROM shown_devices
    WHERE verdict IS NOT NULL AND shown_devices.node IS NOT DISTINCT FROM nodes.node
);
