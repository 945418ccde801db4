-- One row for each imported device that a later import of most of its SKU lacks. Our own runs write
-- `lost` rows for what is gone, but another tool can only leave it out.
CREATE TABLE left_out_of_imports AS
WITH imported AS (
    FROM last_seen WHERE source <> 'fleetbench'
),
imported_runs AS (
    SELECT
        result.source, result.sku, result.run_id, result.place,
        min(result.measured_at) AS began_at,
        count(DISTINCT device_id) FILTER (first_place < result.place) AS known_in_run,
        count(DISTINCT device_id) FILTER (first_place = result.place) AS new_in_run
    -- A link test's log names only its own members.
    FROM (FROM counted WHERE source <> 'fleetbench' AND NOT only_copies(op, source)) AS result
    JOIN imported USING (device_id)
    GROUP BY ALL
),
-- A run is a census of its SKU if it holds more than half of the devices that were known before it.
censuses AS (
    SELECT DISTINCT ON (source, sku) * FROM imported_runs
    QUALIFY 2 * known_in_run
        > sum(new_in_run) OVER (PARTITION BY source, sku ORDER BY place) - new_in_run
    ORDER BY place DESC
)
SELECT device_id, censuses.run_id, censuses.place, began_at
FROM imported JOIN censuses USING (source, sku)
WHERE measured_at < began_at
    -- A file without run ids is cut into runs at midnight, which may be amid a sweep.
    AND NOT (measured_at::DATE < began_at::DATE AND measured_at > began_at - INTERVAL 6 HOURS);
