-- One row for each device that heat throttled in its last burn. The nightly cases are too short to
-- heat a card through, so only another burn ends this.
CREATE TABLE hot_burns AS
WITH last_known AS (
    SELECT DISTINCT ON (device_id) * FROM health_history WHERE was_burn_hot IS NOT NULL
    ORDER BY turn DESC
)
SELECT
    'health' AS kind, 'warn' AS severity, 'inspect' AS action, 'hot_burn' AS cause_code,
    format('throttled by heat in a burn, at {:.0f} °C', burn_temperature_c) AS cause,
    device_id, run_id, measured_at, burn_temperature_c AS observed, '°C' AS unit
FROM last_known
WHERE was_burn_hot;
