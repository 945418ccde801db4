-- One row for each card and each node that has listed it: when it came, to which slot, and when it
-- was last there.
CREATE TABLE stays AS
SELECT
    device_id, device_facts.node, sku, serial, last_seen.source,
    arg_min(device_facts.pci_bus_id, device_facts.first_place) AS first_address,
    min(device_facts.first_place) AS came_in,
    max(last_place) AS last_in,
    bool_or(is_loaded) AS has_answered
FROM device_facts JOIN last_seen USING (device_id)
WHERE device_facts.status NOT IN ('lost', 'pending') AND sku IS NOT NULL
    AND vendor IS DISTINCT FROM 'cpu'
GROUP BY ALL;
