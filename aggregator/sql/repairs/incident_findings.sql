-- One row for each `fail` finding that a device has had, with the event that closed it, if any.
-- `logged_at` and `close_logged_at` are by the commands' clocks, and so compare with `decided_at`.
CREATE TABLE incident_findings AS
WITH events AS (
    FROM incident_log UNION ALL BY NAME FROM unlogged_events
)
SELECT
    opened.* EXCLUDE (schema_version, event, happened_at, closed_by),
    opened.happened_at AS opened_at,
    closed.happened_at AS closed_at,
    closed.closed_by,
    closed.logged_at AS close_logged_at
FROM (FROM events WHERE event = 'open') AS opened
ASOF LEFT JOIN (FROM events WHERE event = 'close') AS closed
    ON closed.device_id = opened.device_id AND closed.topic = opened.topic
        AND closed.logged_at >= opened.logged_at;
