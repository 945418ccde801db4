-- One row for each device whose hardware cut its clock, in the last run that could tell. That is
-- never normal. A reading with no load can find it, and cannot tell that it is over.
CREATE TABLE hardware_slowdowns AS
WITH last_known AS (
    SELECT DISTINCT ON (device_id) * FROM health_history
    WHERE hw_slowdown IS NOT NULL OR hw_thermal OR hw_power_brake
    ORDER BY turn DESC
)
SELECT
    'health' AS kind,
    -- NVML also reports a bare `hw_slowdown` while the clock changes.
    if(hw_thermal OR hw_power_brake, 'fail', 'warn') AS severity,
    'inspect' AS action,
    if(hw_thermal, 'heat', 'power_brake') AS cause_code,
    CASE
        WHEN hw_thermal THEN concat('overheating', format(', at {:.0f} °C', temperature_c))
        WHEN hw_power_brake THEN 'the power brake is on, as when the power supply falters'
        ELSE 'its hardware cut its clock'
    END AS cause,
    device_id, run_id, measured_at
FROM last_known
WHERE hw_thermal OR hw_power_brake OR hw_slowdown;
