-- One row for each test of a shown device: its latest result, and the finding that says most of it.
-- A fall from the device's own level has the true date of the onset.
WITH telling AS (
    SELECT DISTINCT ON (device_id, case_id, impl)
        device_id, case_id, impl, severity, rank, since, kind,
        if(change_pct IS NULL, NULL, expected) AS expected
    FROM shown_findings WHERE case_id IS NOT NULL
    ORDER BY severity, kind NOT IN ('history', 'fleet'), rank
)
SELECT
    number, case_number, device_id, latest.case_id, latest.impl, cases.op, status, rate, peer_rate,
    severity, rank, since, coalesce(expected, level) AS expected,
    if(expected IS NOT NULL AND kind IN ('peer', 'reference'), kind, 'level') AS expected_from
FROM shown_latest AS latest
JOIN (SELECT number, id AS device_id FROM page_devices) USING (device_id)
LEFT JOIN telling USING (device_id, case_id, impl)
LEFT JOIN (SELECT series_id, level, peer_rate FROM speed_checks) USING (series_id)
JOIN page_cases AS cases ON cases.sku IS NOT DISTINCT FROM latest.sku
    AND cases.case_id = latest.case_id AND cases.impl = latest.impl
