-- One row for each of `some_findings` that fails a device for its speed or for a wrong result,
-- worst first. Devices that slowed together for one cause share a row.
CREATE MACRO regressions_in(some_findings) AS TABLE
WITH failing AS (
    FROM query_table(some_findings)
    WHERE severity = 'fail' AND (kind = 'corruption' OR change_pct IS NOT NULL)
),
found AS (
    SELECT *, observed AS rate, expected AS expected_rate, 1 AS devices FROM failing
    WHERE kind <> 'fleet'
    UNION ALL BY NAME
    SELECT
        kind, sku, case_id, dtype, impl, kernel_id, source, method_version, unit, cause_code,
        arg_max(run_id, measured_at) AS run_id, max(measured_at) AS measured_at,
        median(observed) AS rate, median(expected) AS expected_rate,
        median(change_pct) AS change_pct, quantile_disc(since, 0.25) AS since,
        count(*) AS devices, list_sort(list_distinct(list(node))) AS nodes,
        quantile_disc({change_pct: change_pct, cause: cause}, 0.5).cause AS cause
    FROM failing WHERE kind = 'fleet'
    GROUP BY kind, sku, case_id, dtype, impl, kernel_id, source, method_version, unit, cause_code
)
SELECT
    kind, sku, node, device_id, pci_bus_id, case_id, dtype, impl, kernel_id, source, method_version,
    run_id, measured_at, greatest(0, epoch(now() - measured_at)) / 86400 AS age_days,
    rate, expected_rate, unit, change_pct, since, devices, nodes, cause_code, cause
FROM found
ORDER BY kind <> 'corruption', change_pct, node, device_id, case_id, impl, kind;
