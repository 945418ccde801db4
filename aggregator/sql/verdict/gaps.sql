-- One row for each test that a device was due to run, and of which nothing is known. A busy device
-- that was verified within `--max-age` has none, and a device that is gone has a finding instead.
-- A reading of health is no test, so to miss one leaves no gap.
CREATE TABLE gaps AS
SELECT
    device_id, node, pci_bus_id, sku, case_id, impl, unit_of(op, dtype) AS unit,
    run_id, status, reason
FROM latest JOIN (SELECT device_id, stale FROM device_status) USING (device_id)
WHERE is_missing(status) AND NOT is_passive(op) AND (stale OR NOT is_occupied(status, reason_code))
    AND device_id NOT IN (SELECT device_id FROM open_findings WHERE kind = 'missing');
