-- One row for each device that the store knows, with its verdict. A retired device has none.
CREATE VIEW devices AS
SELECT
    device_id, device_status.node, sku, vendor, arch, pci_bus_id, labels, source, run_id,
    last_seen_at, last_verified_at, state, stale, replaced_by, verdict, action, reason, serial
FROM device_status JOIN device_labels USING (device_id) LEFT JOIN verdicts USING (device_id);
