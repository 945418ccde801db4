-- One row for each device: where and when it was last planned, and when it last answered.
CREATE VIEW last_seen AS
WITH seen AS (
    SELECT
        device,
        arg_max(stats_key, sort_key) AS stats_key,
        -- That row may lack these.
        arg_max(node, sort_key) AS node,
        arg_max(power_limit_w, sort_key) AS power_limit_w,
        max(trusted_at) FILTER (status NOT IN ('lost', 'pending')) AS last_seen_at,
        max(trusted_at) FILTER (status = 'ok') AS last_verified_at
    FROM last_rows
    GROUP BY device
)
SELECT
    seen.* EXCLUDE (stats_key), device_id, sku, vendor, arch, pci_bus_id,
    source, run_id, status, measured_at, sort_key
FROM seen JOIN last_rows USING (stats_key);
