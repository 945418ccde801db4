-- One row for each logged event, or count of uncorrected errors, that a drained GPU's latest result
-- still shows: the kernel and the driver keep them until a reboot. If the GPU has no `fail`
-- finding, they are over. A gate sees no history, so `drain` records them at the node's return.
CREATE VIEW cleared_events AS
WITH shown AS (
    SELECT
        node, device_id, arg_max(run_id, measured_at) AS run_id, max(measured_at) AS measured_at,
        arg_max(logged_events, measured_at) AS events,
        arg_max(ecc_uncorrected_since_load, measured_at) AS errors
    FROM latest_results WHERE node IN (SELECT node FROM outages WHERE ended_at IS NULL)
    GROUP BY node, device_id
)
SELECT node, device_id, run_id, measured_at, event AS cause_code, count(*) AS observed
FROM shown, unnest(events) AS logged (event) GROUP BY ALL
UNION ALL
SELECT node, device_id, run_id, measured_at, 'ecc', errors FROM shown WHERE errors > 0;
