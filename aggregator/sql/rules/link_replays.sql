-- One row for each device whose PCIe link repeated too many packets, in the last run that could
-- tell.
CREATE TABLE link_replays AS
WITH last_known AS (
    SELECT DISTINCT ON (device_id) * FROM health_history WHERE replays_a_minute IS NOT NULL
    ORDER BY turn DESC
)
SELECT
    'health' AS kind, if(replays_a_minute > most_replays_a_minute(), 'fail', 'warn') AS severity,
    'inspect' AS action, 'pcie_replays' AS cause_code,
    format('{:.0f} PCIe replays a minute', replays_a_minute) AS cause,
    device_id, last_known.run_id, last_known.measured_at,
    replays_a_minute AS observed,
    if(severity = 'fail', most_replays_a_minute(), usual_replays_a_minute(pcie_gen)) AS threshold
FROM last_known JOIN device_readings USING (device_id)
WHERE observed > threshold;
