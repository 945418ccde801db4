-- One row for each event that the log of incidents does not hold yet. A `fail` finding that is new
-- is an `open` event. A device that no longer fails on a topic is a `close` event.
-- `incident_log` is incidents/*.parquet, to which commands add these rows.
CREATE TABLE unlogged_events AS
WITH failing AS (
    SELECT
        -- A card that is slower than its past, its peers and the reference has one fault.
        topic_of(kind) AS topic,
        device_id, node, pci_bus_id, sku, kind, action, cause_code, cause, run_id, case_id, impl,
        since
    FROM findings WHERE severity = 'fail'
),
open_in_log AS (
    FROM incident_log
    QUALIFY event = 'open' AND logged_at > coalesce(
        max(logged_at) FILTER (event = 'close') OVER (PARTITION BY device_id, topic), '-infinity'
    )
),
opened AS (
    SELECT failing.* RENAME (since AS happened_at), devices.serial
    FROM failing JOIN devices USING (device_id)
    WHERE NOT EXISTS (
        FROM open_in_log AS logged
        WHERE logged.device_id = failing.device_id AND logged.kind = failing.kind
            AND logged.action = failing.action
            AND logged.case_id IS NOT DISTINCT FROM failing.case_id
            AND logged.impl IS NOT DISTINCT FROM failing.impl
    )
),
ended AS (
    SELECT
        device_id, topic, min(logged_at) AS first_logged_at, list(kind) AS kinds,
        list(run_id) AS run_ids
    FROM open_in_log ANTI JOIN failing USING (device_id, topic)
    GROUP BY device_id, topic
),
-- The last decision since the incident opened that concerns its findings, device or runs.
decided_on AS (
    SELECT
        ended.device_id, topic, arg_max(action, decided_at) AS action, max(decided_at) AS decided_at
    FROM ended JOIN decisions ON in_force AND decided_at >= first_logged_at AND CASE
        WHEN action = 'accept' THEN decisions.device_id = ended.device_id AND kind IN kinds
        WHEN action = 'retire' AND kind = 'run' THEN run_id IN run_ids
        WHEN action = 'retire' THEN decisions.device_id = ended.device_id
    END
    GROUP BY ended.device_id, topic
),
closed AS (
    SELECT
        ended.device_id, ended.topic,
        CASE
            WHEN own.replaced_by IS NOT NULL THEN 'swapped'
            WHEN decided_on.action = 'retire' THEN 'retired'
            WHEN decided_on.action = 'accept' THEN 'accepted'
            ELSE 'passed'
        END AS closed_by,
        coalesce(successor.last_seen_at, decided_at, own.last_verified_at, now()) AS happened_at
    FROM ended
    LEFT JOIN decided_on USING (device_id, topic)
    LEFT JOIN devices AS own ON own.device_id = ended.device_id
    LEFT JOIN devices AS successor ON successor.device_id = own.replaced_by
)
SELECT now() AS logged_at, 'open' AS event, * FROM opened
UNION ALL BY NAME
SELECT now() AS logged_at, 'close' AS event, * FROM closed;
