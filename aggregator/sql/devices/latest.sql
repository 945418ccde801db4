-- One row for each test of a device that is not retired: its latest result, of any status.
CREATE VIEW latest AS
WITH link_runs AS (
    SELECT device_id, op, max(place) AS last_link_place FROM last_results
    WHERE is_link(op) AND source = 'fleetbench' GROUP BY device_id, op
)
SELECT
    last_results.* REPLACE (
        device.node AS node,
        device.pci_bus_id AS pci_bus_id,
        if(left_out_of IS NULL, last_results.status, 'lost') AS status,
        if(left_out_of IS NULL, reason, 'the latest import of its SKU lacks it') AS reason,
        if(left_out_of IS NULL, rate, NULL) AS rate,
        if(left_out_of IS NULL, pct_of_peak, NULL) AS pct_of_peak
    )
FROM last_results JOIN device_status AS device USING (device_id)
LEFT JOIN link_runs USING (device_id, op)
WHERE is_latest AND state <> 'retired'
    -- A link operation has other rounds and partners in each run, so only its last run counts.
    AND (last_results.source = 'fleetbench' AND last_results.place < last_link_place) IS NOT true
    -- A case that was once due and never ran lapses after `--max-age`, if the device has passed
    -- since.
    AND (is_missing(last_results.status) AND trusted_at < now() - max_age()
        AND verified_place > last_results.place) IS NOT true
    -- No later result can replace one that names no SKU, or an imported one that names no case. So
    -- those count only until their device's next run.
    AND (last_results.place IN (device.place, due_place)
        OR last_results.sku IS NOT NULL
            AND (dtype IS NOT NULL OR last_results.source <> 'superbench'));
