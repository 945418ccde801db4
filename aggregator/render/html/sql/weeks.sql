-- One row for each SKU and each of the last `$weeks` spans of 7 days up to `$end`: how many devices
-- there were and were verified, and the incidents. `week` is 0 for the latest. A row with no `week`
-- sums the weeks, and one that `is_all` sums the SKUs.
WITH spans AS (
    SELECT
        week, $end::TIMESTAMPTZ - to_days(7 * week::INTEGER) AS ends_at,
        ends_at - INTERVAL 7 DAYS AS begins_at
    FROM range($weeks) AS weeks (week)
),
-- A device counts from its first run until it was last seen, if it has been retired since.
known AS (
    SELECT week, sku, device_id
    FROM shown_devices AS device
    JOIN run_order ON run_order.place = device.first_place
    JOIN spans ON started_at <= ends_at AND (state <> 'retired' OR last_seen_at > begins_at)
),
passes AS (
    SELECT DISTINCT
        device_id, floor(greatest(0, epoch($end::TIMESTAMPTZ) - epoch(trusted_at)) / (7 * 86400)) AS week
    FROM counted WHERE status = 'ok' AND NOT is_passive(op) AND week < $weeks
),
events AS (
    SELECT week, sku, 1 AS devices, (passes.week IS NOT NULL)::INTEGER AS verified
    FROM known LEFT JOIN passes USING (device_id, week)
    UNION ALL BY NAME
    SELECT week, sku, 1 AS opened
    FROM page_incidents JOIN spans ON opened_at > begins_at AND (opened_at <= ends_at OR week = 0)
    UNION ALL BY NAME
    -- To accept or retire a card is no repair.
    SELECT
        week, sku, 1 AS closed,
        if(closed_by IN ('passed', 'swapped'), epoch(closed_at - opened_at), NULL) AS repair_s
    FROM page_incidents JOIN spans ON closed_at > begins_at AND (closed_at <= ends_at OR week = 0)
),
summed AS (
    SELECT
        sku, grouping(sku) = 1 AS is_all, week, sum(devices) AS devices, sum(verified) AS verified,
        count(opened) AS opened, count(closed) AS closed, median(repair_s) AS repair_s
    FROM events GROUP BY CUBE (sku, week)
)
SELECT summed.*, begins_at, ends_at FROM summed LEFT JOIN spans USING (week)
WHERE sku IS NOT NULL OR is_all AND coalesce(devices, opened + closed) > 0
ORDER BY is_all DESC, sku, week
