-- One row for each node: the verdict of its worst device, and how many of its devices are stale.
CREATE TABLE nodes AS
SELECT
    node,
    first(verdict ORDER BY gravity) AS verdict,
    string_agg(DISTINCT sku, ', ' ORDER BY sku) AS sku,
    count(*) AS devices,
    count(*) FILTER (verdict = 'fail') AS failing,
    count(*) FILTER (verdict = 'incomplete') AS incomplete,
    min(last_verified_at) AS last_verified_at,
    first(if(verdict = 'pass', NULL, device_id) ORDER BY gravity, rank, device_id) AS device_id,
    first(reason ORDER BY gravity, rank, device_id) AS reason,
    count(*) FILTER (stale) AS overdue
FROM verdicts
JOIN (SELECT device_id, sku, last_verified_at, stale FROM device_status) USING (device_id)
GROUP BY node;
