-- One row for each shown device that is not retired, numbered from 0 in natural order: where and
-- what it is, its verdict, its sensors, and why the last run left it untested.
WITH expected AS (
    SELECT
        *,
        -- Making an id sortable is slow, and it only orders the devices that share a slot.
        if(count(*) OVER (PARTITION BY node, pci_bus_id) > 1, naturally(device_id), NULL) AS sort_id
    FROM shown_devices WHERE state <> 'retired'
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
),
passes AS (
    SELECT device_id, case_id, impl, trusted_at AS passed_at FROM last_results WHERE is_current
),
last_run AS (
    SELECT
        device_id, count(*) AS cases, count(*) FILTER (is_missing(status)) AS missed,
        min((status, reason)::STRUCT(status TEXT, reason TEXT)) FILTER (is_missing(status)) AS why,
        min(passed_at) FILTER (is_missing(status)) AS missed_passed_at
    FROM shown_latest LEFT JOIN passes USING (device_id, case_id, impl)
    WHERE place >= (SELECT first_place FROM page_last_run)
    GROUP BY device_id
)
SELECT
    row_number() OVER (ORDER BY naturally(node), node, pci_bus_id, sort_id, device_id) - 1 AS number,
    device_id AS id, node, rack, pci_bus_id AS pci, sku, serial, driver, vbios,
    nullif(concat_ws(' ', 'PCIe ' || pcie_gen, 'x' || pcie_width), '') AS link, nvlinks,
    try_cast(power_limit_w AS INTEGER) AS power_limit_w,
    try_cast(temperature_c AS INTEGER) AS temperature_c, ecc_errors,
    verdict, standing, action, if(verdict = 'incomplete', reason, NULL) AS reason,
    strftime(timezone('UTC', last_verified_at), '%Y-%m-%d %H:%M') AS verified_at,
    floor(epoch(last_read_at) / 60)::BIGINT AS read_minute,
    stale::TINYINT AS is_overdue,
    CASE
        WHEN cases IS NULL THEN 'not in the last run'
        WHEN missed = cases THEN concat_ws(': ', why.status, why.reason)
        WHEN missed > 0 THEN concat(
            format('{} in {} of its {} cases', why.status, missed, cases),
            ', last passed on ' || missed_passed_at::DATE, ': ' || why.reason
        )
    END AS untested
FROM expected
LEFT JOIN racks USING (device_id)
LEFT JOIN answers USING (device_id)
LEFT JOIN last_run USING (device_id)
LEFT JOIN (
    SELECT device_id, pcie_gen, pcie_width, nvlinks, power_limit_w, temperature_c FROM device_readings
) USING (device_id)
