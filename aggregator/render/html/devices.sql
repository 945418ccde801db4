-- One row for each expected device, the flagged first: where it is, what it is, and its sensors.
WITH expected AS (
    SELECT
        *,
        -- Making an id sortable is slow, and it only orders the devices that share a slot.
        if(count(*) OVER (PARTITION BY node, pci_bus_id) > 1, naturally(device_id), NULL) AS sort_id
    FROM shown_devices WHERE state <> 'retired'
),
runs AS (
    SELECT run_id, count(*) AS devices FROM expected GROUP BY run_id
    QUALIFY 2 * devices >= max(devices) OVER ()
),
-- The last run is the last large one, so that a retest of one node leaves the rest tested. Half a
-- day before it counts too, for fleets whose nodes each have a run of their own.
last_night AS (
    SELECT max(started_at) - INTERVAL 12 HOURS AS began_at FROM run_order SEMI JOIN runs USING (run_id)
),
racks AS (
    SELECT device_id, list_filter(
        map_entries(labels), lambda label: regexp_matches(label.key, '(?i)(^|[./])rack$')
    )[1].value AS rack
    FROM device_labels
),
answers AS (
    SELECT
        device_id, arg_max(driver_version, place) AS driver, arg_max(vbios, place) AS vbios,
        arg_max(ecc_errors, (place, measured_at)) AS ecc_errors
    FROM last_results WHERE NOT is_missing(status) GROUP BY device_id
)
SELECT
    row_number() OVER (ORDER BY flagged.place, naturally(node), pci_bus_id, sort_id) AS place,
    expected.device_id AS id, node, rack, pci_bus_id AS pci, expected.sku, serial, driver, vbios,
    nullif(concat_ws(' ', 'PCIe ' || pcie_gen, 'x' || pcie_width), '') AS link,
    round(readings.power_limit_w) AS power_limit_w, round(temperature_c) AS temperature_c, ecc_errors,
    strftime(timezone('UTC', last_verified_at), '%Y-%m-%d %H:%M') AS verified_at,
    (stale AND state = 'present' AND last_verified_at IS NOT NULL)::TINYINT AS is_stale,
    coalesce(answered_at < (FROM last_night), true)::TINYINT AS is_untested
FROM expected
LEFT JOIN racks USING (device_id)
LEFT JOIN answers USING (device_id)
LEFT JOIN (SELECT device_id, pcie_gen, pcie_width, power_limit_w, temperature_c FROM device_readings)
    AS readings USING (device_id)
LEFT JOIN (SELECT id AS flagged_id, place FROM page_flagged) AS flagged
    ON flagged_id = expected.device_id
