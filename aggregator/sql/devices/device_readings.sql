-- One row for each device that is not retired: what each sensor said in the last run that could
-- read it. A link counts at its best in that run, because an idle one slows down.
CREATE TABLE device_readings AS
WITH sensors AS (
    SELECT
        device_id,
        -- A reading with no load can show lanes or watts to be lost, but not to be back.
        least(
            arg_max(pcie_width, (last_turn, pcie_width)),
            arg_max(pcie_width, (last_turn, pcie_width)) FILTER (is_loaded)
        ) AS pcie_width,
        arg_max(power_limit_w, (last_turn, -power_limit_w)) FILTER (is_loaded) AS loaded_limit_w,
        least(arg_max(power_limit_w, (last_turn, -power_limit_w)), loaded_limit_w) AS power_limit_w,
        arg_max(pcie_gen, (last_turn, pcie_gen)) AS pcie_gen,
        arg_max(max_pcie_gen, (last_turn, max_pcie_gen)) AS max_pcie_gen,
        arg_max(nvlinks, (last_turn, nvlinks)) AS nvlinks,
        arg_max(default_power_limit_w, last_turn) AS default_power_limit_w,
        arg_max(ecc_enabled, (last_turn, ecc_enabled)) AS ecc_enabled,
        max(last_turn) AS turn
    FROM device_facts
    WHERE is_loaded OR coalesce(pcie_width, nvlinks, power_limit_w, ecc_enabled::INTEGER) NOT NULL
    GROUP BY device_id
),
last_runs AS (
    SELECT
        device_id,
        any_value(last_results.run_id) FILTER (last_results.place = turn.place) AS run_id,
        max(last_results.measured_at) FILTER (last_results.place = turn.place) AS measured_at,
        max(temperature_c) FILTER (last_results.place = answered_place) AS temperature_c
    FROM last_results JOIN last_seen USING (device_id) JOIN sensors USING (device_id)
    GROUP BY device_id
)
SELECT
    device_id, node, pci_bus_id, sku, sensors.* EXCLUDE (device_id, loaded_limit_w, turn),
    temperature_c,
    coalesce(last_runs.run_id, device.run_id) AS run_id,
    coalesce(last_runs.measured_at, device.measured_at) AS measured_at,
    -- Devices are alike if they have the same SKU, and the same values of what `--peer-by` names.
    [
        if(name = 'power_limit', round(coalesce(loaded_limit_w, power_limit_w))::TEXT, labels[name])
        FOR name IN peer_by()
    ]::TEXT AS peer_labels
FROM device_status AS device
LEFT JOIN sensors USING (device_id)
LEFT JOIN last_runs USING (device_id)
LEFT JOIN device_labels USING (device_id)
WHERE state <> 'retired';
