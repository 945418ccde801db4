-- One row for each device and combination of the facts below, with the first and the last run that
-- had it. These facts seldom change, so a device's whole history makes only a few rows.
CREATE TABLE device_facts AS
SELECT
    device_id, source, node, pci_bus_id, status, reason_code, node_is_whole,
    pcie_width, pcie_gen, max_pcie_gen, nvlinks, power_limit_w, default_power_limit_w, ecc_enabled,
    min(place) AS first_place,
    max(place) AS last_place,
    max(trusted_at) AS last_at
FROM counted
GROUP BY ALL;
