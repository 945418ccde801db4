-- One row for each device that is not retired: what each sensor said in the last run that could
-- read it. A link counts at its best in that run, because an idle one slows down.
CREATE TABLE device_readings AS
WITH sensors AS (
    SELECT
        device_id,
        arg_max(pcie_width, (last_place, pcie_width)) AS pcie_width,
        arg_max(pcie_gen, (last_place, pcie_gen)) AS pcie_gen,
        arg_max(max_pcie_gen, (last_place, max_pcie_gen)) AS max_pcie_gen,
        arg_max(nvlinks, (last_place, nvlinks)) AS nvlinks,
        arg_max(power_limit_w, (last_place, -power_limit_w)) AS power_limit_w,
        arg_max(default_power_limit_w, last_place) AS default_power_limit_w,
        arg_max(ecc_enabled, (last_place, ecc_enabled)) AS ecc_enabled
    FROM device_facts WHERE NOT is_missing(status)
    GROUP BY device_id
),
last_runs AS (
    SELECT
        device_id, any_value(last_results.run_id) AS run_id,
        max(last_results.measured_at) AS measured_at, max(temperature_c) AS temperature_c
    FROM last_results JOIN last_seen USING (device_id)
    WHERE last_results.place = answered_place
    GROUP BY device_id
)
SELECT
    device_id, node, pci_bus_id, sku, sensors.* EXCLUDE (device_id), temperature_c,
    coalesce(last_runs.run_id, device.run_id) AS run_id,
    coalesce(last_runs.measured_at, device.measured_at) AS measured_at,
    -- Devices are alike if they have the same SKU, and the same values of what `--peer-by` names.
    [if(name = 'power_limit', round(power_limit_w)::TEXT, labels[name]) FOR name IN peer_by()]::TEXT
        AS peer_labels
FROM device_status AS device
LEFT JOIN sensors USING (device_id)
LEFT JOIN last_runs USING (device_id)
LEFT JOIN device_labels USING (device_id)
WHERE state <> 'retired';
