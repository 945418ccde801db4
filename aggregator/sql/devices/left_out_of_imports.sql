-- One row for each imported device that a later import of most of its SKU lacks. Our own runs write
-- `lost` rows for what is gone, but another tool can only leave it out.
CREATE TABLE left_out_of_imports AS
WITH imported AS (
    FROM last_seen WHERE source <> 'fleetbench'
),
-- A run is a census of its SKU if it holds the latest results of more than half of those devices.
censuses AS (
    SELECT source, sku, run_id, place, min(measured_at) AS began_at
    FROM imported
    GROUP BY source, sku, run_id, place
    QUALIFY 2 * count(*) > sum(count(*)) OVER (PARTITION BY source, sku)
)
SELECT device_id, censuses.run_id, censuses.place, began_at
FROM imported JOIN censuses USING (source, sku)
WHERE measured_at < began_at
    -- A file without run ids is cut into runs at midnight, which may be amid a sweep.
    AND NOT (measured_at::DATE < began_at::DATE AND measured_at > began_at - INTERVAL 6 HOURS);
