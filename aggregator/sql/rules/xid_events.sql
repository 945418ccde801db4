-- One row for each Xid that a device has had since it last passed the memory test.
CREATE TABLE xid_events AS
WITH logged AS (
    SELECT
        device_id, run_id, place, measured_at, xids, logged_xids,
        lag(logged_xids IGNORE NULLS) OVER (PARTITION BY device_id ORDER BY place) AS logged_before
    FROM health_history
),
sightings AS (
    SELECT
        *,
        coalesce(list_contains(xids, xid), false) AS is_in_the_run,
        len([each FOR each IN logged_xids IF each = xid]) AS times_logged,
        len([each FOR each IN logged_before IF each = xid]) AS times_logged_before
    FROM logged,
        unnest(list_distinct(coalesce(xids, []) || coalesce(logged_xids, []))) AS seen (xid)
),
-- An application's Xid is the card's if it stopped our own kernel, on that card alone.
stopped_kernels AS (
    SELECT device_id, place, sku, case_id, xid
    FROM failed_results, unnest(xids) AS seen (xid)
    WHERE xid IN (13, 31) AND status = 'error' AND impl = 'fleetbench'
    QUALIFY count(DISTINCT device_id) OVER (PARTITION BY sku, case_id, xid) = 1
),
own_faults AS (
    SELECT DISTINCT device_id, place, xid, true AS is_own FROM stopped_kernels AS stopped
    WHERE EXISTS (
        FROM last_results AS other
        WHERE other.sku = stopped.sku AND other.case_id = stopped.case_id
            AND other.device_id <> stopped.device_id AND status = 'ok' AND impl = 'fleetbench'
    )
),
events AS (
    SELECT
        sightings.*, meaning, is_own,
        -- An Xid that the table lacks is shown, and fails nothing.
        CASE WHEN is_own THEN 'fail' WHEN meaning IS NULL THEN 'warn' ELSE severity END AS severity,
        if(is_own, 'reset', coalesce(action, 'none')) AS action
    FROM sightings
    LEFT JOIN xid_table USING (xid)
    LEFT JOIN own_faults USING (device_id, place, xid)
    -- The kernel's log holds every Xid since the boot, so only those that it has gained are new.
    WHERE is_in_the_run OR times_logged > coalesce(times_logged_before, 0)
)
SELECT
    'health' AS kind, severity, action, 'xid_' || xid AS cause_code,
    concat_ws(': ', 'Xid ' || xid, meaning)
        || if(is_own, ', in our own kernel and on this card alone', '') AS cause,
    device_id, arg_max(run_id, place) AS run_id, arg_max(measured_at, place) AS measured_at,
    arg_min(measured_at, place) AS since, count(*) AS samples,
    arg_max(nullif(times_logged, 0), place) AS observed,
    -- The gate judges one run alone, where a line of the log that was accepted must not look new.
    bool_and(logged_before IS NULL AND NOT is_in_the_run) AS is_state
FROM events LEFT JOIN memory_passes USING (device_id)
WHERE severity IS NOT NULL AND place >= coalesce(passed_place, 0)
GROUP BY device_id, xid, meaning, severity, action, is_own;
