-- One row for each device: what and where it is by its latest result, and when it last answered.
CREATE TABLE last_seen AS
WITH identities AS (
    SELECT DISTINCT ON (device_id)
        device_id, node, pci_bus_id, sku, vendor, arch, source, run_id, place, measured_at, status,
        series_id
    FROM last_results
    ORDER BY place DESC, measured_at DESC, status = 'lost', series_id
),
serials AS (
    SELECT device_id, arg_max(serial, place) AS serial FROM last_results GROUP BY device_id
),
times AS (
    SELECT
        device_id,
        min(first_place) AS first_place,
        max(last_at) FILTER (status NOT IN ('lost', 'pending')) AS last_seen_at,
        max(last_at) FILTER (status = 'ok' AND NOT only_copies) AS last_verified_at,
        max(last_place) FILTER (status = 'ok' AND NOT only_copies) AS verified_place,
        bool_or(status = 'ok' AND only_copies) AS has_passed_links,
        max(last_at) FILTER (status = 'read') AS last_read_at,
        -- The last run that had a test for it, whatever came of that.
        max(last_place) FILTER (NOT passive) AS due_place,
        -- A device that is busy or only read is there, but has not shown that it works.
        max(last_place) FILTER (is_loaded) AS answered_place,
        max(last_at) FILTER (is_loaded) AS answered_at
    FROM device_facts
    GROUP BY device_id
)
FROM identities JOIN serials USING (device_id) JOIN times USING (device_id);
