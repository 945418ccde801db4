-- One row for each fault of a device, from its first `fail` finding until none is left. It is
-- history, and no verdict reads it.
CREATE VIEW incidents AS
WITH gathered AS (
    SELECT
        device_id, topic, close_logged_at,
        first(COLUMNS('^(serial|node|pci_bus_id|sku)$') ORDER BY logged_at),
        first(
            COLUMNS('^(kind|action|cause_code|cause)$')
            ORDER BY action_rank(action), logged_at, kind, case_id, impl
        ),
        min(opened_at) AS opened_at,
        min(logged_at) AS logged_at,
        min(closed_at) AS closed_at,
        min(closed_by) AS closed_by
    FROM incident_findings
    GROUP BY device_id, topic, close_logged_at
),
with_drains AS (
    SELECT
        gathered.*,
        min(began_at) AS drained_at,
        first(returned_at ORDER BY began_at DESC) AS returned_at
    FROM gathered
    LEFT JOIN outages ON outages.action = 'drain' AND outages.node = gathered.node
        AND coalesce(began_at < close_logged_at, true)
        AND coalesce(ended_at > gathered.logged_at, true)
    GROUP BY ALL
)
SELECT
    device_id, serial, node, pci_bus_id, sku, kind, action, cause_code, cause, opened_at,
    -- A node's clock may be wrong.
    if(closed_at < opened_at, opened_at, closed_at) AS closed_at,
    closed_by, drained_at, returned_at
FROM with_drains
ORDER BY opened_at, device_id, kind;
