-- One row for each device with a power limit under its default, or under the one that it had
-- before. A cap that at least half of like devices share is taken for the site's policy.
CREATE TABLE capped_devices AS
WITH like_devices AS (
    SELECT
        device_id, run_id, measured_at, power_limit_w, default_power_limit_w,
        count(*) OVER alike AS devices,
        count(*) OVER (alike ORDER BY round(power_limit_w)) AS devices_as_low
    FROM device_readings WHERE power_limit_w IS NOT NULL
    WINDOW alike AS (PARTITION BY sku, peer_labels)
),
before_the_cap AS (
    SELECT device_id, max(earlier.power_limit_w) AS earlier_w, max(last_place) + 1 AS capped_from
    FROM device_facts AS earlier JOIN device_readings AS now USING (device_id)
    WHERE is_loaded AND is_capped(now.power_limit_w, earlier.power_limit_w)
    GROUP BY device_id
)
SELECT
    *,
    devices_as_low >= greatest(devices / 2, least(2, devices)) AS is_shared,
    is_shared AND devices >= fewest_like_devices() AS is_policy
FROM like_devices LEFT JOIN before_the_cap USING (device_id)
WHERE is_capped(power_limit_w, default_power_limit_w) OR is_policy AND earlier_w IS NOT NULL;
