-- One row for each expected device, the flagged first: where it is, what it is, and its sensors.
WITH expected AS (
    SELECT
        *,
        -- Making an id sortable is slow, and it only orders the devices that share a slot.
        if(count(*) OVER (PARTITION BY node, pci_bus_id) > 1, naturally(device_id), NULL) AS sort_id
    FROM device_status WHERE state <> 'retired'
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
named AS (
    SELECT
        device_id, any_value(serial) AS serial,
        any_value(list_filter(
            map_entries(labels), lambda label: regexp_matches(label.key, '(?i)(^|[./])rack$')
        )[1].value) AS rack
    FROM results
    WHERE run_id IN (SELECT run_id FROM expected)
        AND hash(device_id, run_id) IN (SELECT hash(device_id, run_id) FROM expected)
    GROUP BY device_id
),
answers AS (
    SELECT
        device, max(trusted_at) AS answered_at,
        arg_max(driver_version, sort_key) AS driver, arg_max(vbios, sort_key) AS vbios,
        arg_max(ecc_errors, sort_key) AS ecc_errors
    FROM last_rows WHERE NOT is_missing(status) GROUP BY device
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
LEFT JOIN named USING (device_id)
LEFT JOIN answers USING (device)
LEFT JOIN (SELECT device, pcie_gen, pcie_width, power_limit_w, temperature_c FROM device_readings)
    AS readings USING (device)
LEFT JOIN (SELECT id AS flagged_id, place FROM page_flagged) AS flagged
    ON flagged_id = expected.device_id
