-- One row for each device that the store knows.
CREATE VIEW devices AS
SELECT
    device_id, node, sku, vendor, arch, pci_bus_id, labels, source, run_id,
    last_seen_at, last_verified_at, state, stale, replaced_by,
    (SELECT arg_max(serial, place) FROM counted WHERE counted.device = device_status.device) AS serial
FROM device_status JOIN labelled USING (device);
