-- One row for each GPU that has taken its node out a second time within 30 days, while the node
-- is still out and nobody has accepted that.
CREATE VIEW repeat_drains AS
WITH blamed AS (
    SELECT node, action, run_id, began_at, ended_at, device_id FROM outages
    UNION
    -- A drain names only its node's worst GPU, and others may have called for it too.
    SELECT outages.node, outages.action, outages.run_id, began_at, ended_at, found.device_id
    FROM outages JOIN incident_findings AS found USING (node)
    WHERE found.action IN ('replace', 'reset', 'inspect')
        AND found.logged_at <= outages.logged_at
        AND coalesce(close_logged_at > began_at, true)
)
SELECT again.node, again.run_id, again.device_id, max(earlier.began_at) AS drained_before_at
FROM blamed AS again JOIN blamed AS earlier USING (device_id)
WHERE again.ended_at IS NULL AND earlier.action = 'drain' AND earlier.began_at < again.began_at
    AND earlier.ended_at IS NOT NULL AND earlier.began_at >= again.began_at - INTERVAL 30 DAYS
    AND NOT EXISTS (
        FROM decisions
        WHERE action = 'accept' AND in_force AND decisions.device_id = again.device_id
            AND decided_at > again.began_at
    )
GROUP BY again.node, again.run_id, again.device_id;
