-- One row for each device whose ECC mode is not that of most like devices. At a tie, on is usual.
CREATE TABLE mixed_ecc_modes AS
WITH compared AS (
    SELECT
        *,
        count(ecc_enabled) OVER like_devices AS devices,
        2 * count(*) FILTER (ecc_enabled) OVER like_devices >= devices AS is_usually_on
    FROM device_readings
    WINDOW like_devices AS (PARTITION BY sku, peer_labels)
)
SELECT
    'health' AS kind, 'warn' AS severity, 'configure' AS action, 'ecc_mode' AS cause_code,
    format('ECC is {}, unlike on most like devices', if(ecc_enabled, 'on', 'off')) AS cause,
    device_id, run_id, measured_at, ecc_enabled::INTEGER AS observed, devices AS samples,
    true AS is_state
FROM compared
WHERE ecc_enabled <> is_usually_on;
