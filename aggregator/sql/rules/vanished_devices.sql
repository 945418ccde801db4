-- One row for each device that is gone from a node that answers. If the whole node is silent,
-- nothing is known of its devices, and they are `gaps`.
CREATE TABLE vanished_devices AS
WITH reasons AS (
    SELECT device_id, arg_max(reason, (place, measured_at)) AS reason FROM latest
    WHERE status = 'lost' AND (reason_code IN ('device_gone', 'left_out') OR source <> 'fleetbench')
    GROUP BY device_id
)
SELECT
    'missing' AS kind, 'fail' AS severity, 'inspect' AS action, 'vanished' AS cause_code,
    coalesce(
        reason,
        if(state = 'present', 'it was gone, and has run no case since', NULL),
        'its node answers, and it does not'
    ) AS cause,
    device_id, run_order.run_id, gone_at AS measured_at, coalesce(answered_at, gone_at) AS since
FROM gone_devices AS gone
JOIN device_status USING (device_id)
JOIN run_order ON run_order.place = gone.place
LEFT JOIN reasons USING (device_id);
