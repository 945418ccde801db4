-- One row for each device that heat was throttling when its health was read, since we last loaded
-- it. That was someone's job. `growing_counters` finds what came between two readings.
CREATE VIEW hot_jobs AS
WITH last_known AS (
    SELECT DISTINCT ON (device_id) * FROM health_history
    WHERE job_temperature_c IS NOT NULL OR hw_slowdown IS NOT NULL
    ORDER BY turn DESC
)
SELECT
    'health' AS kind, 'warn' AS severity, 'inspect' AS action, 'hot_job' AS cause_code,
    format('throttled by heat in a job, at {:.0f} °C', job_temperature_c) AS cause,
    device_id, run_id, measured_at, job_temperature_c AS observed, '°C' AS unit
FROM last_known
WHERE job_temperature_c IS NOT NULL;
