-- One row for each device, kind and case that has open findings: the worst, with the causes of all.
CREATE TABLE ranked_findings AS
WITH merged AS (
    SELECT min(rank) AS rank, string_agg(cause, '; ' ORDER BY rank) AS causes
    FROM open_findings GROUP BY device_id, kind, case_id, impl
)
SELECT
    severity, kind, action, node, device_id, pci_bus_id, sku, case_id, impl, run_id, since,
    cause_code, causes AS cause, observed, expected, threshold, unit, samples, measured_at,
    change_pct, rank
FROM open_findings JOIN merged USING (rank);
