-- One row for each imported device that a later import of most of its SKU lacks. Our own runs write
-- `lost` rows for what is gone, but another tool can only leave it out.
CREATE TABLE left_out_of_imports AS
WITH imported AS (
    FROM last_seen WHERE source <> 'fleetbench'
),
known AS (
    SELECT source, sku, count(*) AS known_devices FROM imported GROUP BY source, sku
),
-- A run is a census of its SKU if it holds more than half of those devices.
censuses AS (
    SELECT source, sku, run_id, place, min(measured_at) AS began_at
    FROM (FROM counted WHERE source <> 'fleetbench') JOIN known USING (source, sku)
    GROUP BY source, sku, run_id, place, known_devices
    HAVING 2 * count(DISTINCT device_id) > known_devices
    QUALIFY place = max(place) OVER (PARTITION BY source, sku)
)
SELECT device_id, censuses.run_id, censuses.place, began_at
FROM imported JOIN censuses USING (source, sku)
WHERE measured_at < began_at
    -- A file without run ids is cut into runs at midnight, which may be amid a sweep.
    AND NOT (measured_at::DATE < began_at::DATE AND measured_at > began_at - INTERVAL 6 HOURS);
