-- One row for each device that is not retired and case: its latest rate, beside its own level and
-- its peers'. A case that has since gone wrong has no rate to show.
CREATE VIEW standings AS
SELECT
    node, device_id, pci_bus_id, sku, case_id, dtype, impl, kernel_id, source, method_version,
    run_id, measured_at, rate, unit_of(op, dtype) AS unit,
    earlier_results, level AS own_rate, peers, peer_rate,
    is_slower_than_before AS slower_than_before,
    is_slower_than_peers AS slower_than_peers,
    -100 * shared_loss AS fleet_change_pct,
    old_series_id IS NOT NULL AND earlier_results < level_results() AS restarted,
    reference_rate
FROM speed_checks
JOIN last_results AS own USING (series_id, place, device_id, run_id, measured_at, rate)
WHERE NOT EXISTS (
    FROM failed_results AS later
    WHERE later.status = 'wrong' AND later.place > own.place AND later.device_id = own.device_id
        AND later.case_id = own.case_id AND later.impl = own.impl
);
