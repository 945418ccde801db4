-- One row for each time that `drain` took a node out, or that a gate failed on it. The node's next
-- step of `drain` ends it. Once `drain` sees that the gate has taken a node out, it records a drain
-- of its own, with the gate's time in `measured_at`.
CREATE TABLE outages AS
SELECT
    began.node, began.action, began.kind AS scheduler, began.device_id, began.run_id, began.reason,
    coalesce(began.measured_at, began.decided_at) AS began_at,
    began.decided_at AS logged_at,
    ended.decided_at AS ended_at,
    if(ended.action = 'return', ended.decided_at, NULL) AS returned_at
FROM (FROM decisions WHERE action IN ('drain', 'gate')) AS began
ASOF LEFT JOIN (FROM decisions WHERE action IN ('drain', 'return', 'leave')) AS ended
    ON ended.node = began.node AND ended.decided_at > began.decided_at;
