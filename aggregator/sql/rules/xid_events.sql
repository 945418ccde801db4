-- One row for each Xid, or like event, that a device has had since it last passed the memory test.
CREATE TABLE xid_events AS
WITH logs AS (
    SELECT
        device_id, run_id, place, turn, measured_at, log,
        ['xid_' || xid FOR xid IN xids] AS seen_in_the_run,
        lag(log IGNORE NULLS) OVER (PARTITION BY device_id ORDER BY turn) AS log_before,
        is_recovered AND NOT has_failed OR coalesce(
            bool_or(is_recovered) OVER (
                PARTITION BY device_id ORDER BY turn DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ), false
        ) AS has_recovered
    FROM health_history
),
sightings AS (
    SELECT
        *,
        coalesce(list_contains(seen_in_the_run, event), false) AS is_in_the_run,
        [log.times[i] FOR each, i IN log.events IF each = event] AS logged,
        [log_before.times[i] FOR each, i IN log_before.events IF each = event] AS logged_before
    FROM logs, unnest(list_distinct(list_concat(seen_in_the_run, log.events))) AS seen (event)
),
-- An application's Xid is the card's if it stopped our own kernel, on that card alone.
stopped_kernels AS (
    SELECT device_id, place, sku, case_id, 'xid_' || xid AS event
    FROM failed_results, unnest(xids) AS seen (xid)
    WHERE xid IN (13, 31) AND status = 'error' AND impl = 'fleetbench'
    QUALIFY count(DISTINCT device_id) OVER (PARTITION BY sku, case_id, xid) = 1
),
own_faults AS (
    SELECT DISTINCT device_id, place, event, true AS is_own FROM stopped_kernels AS stopped
    WHERE EXISTS (
        FROM last_results AS other
        WHERE other.sku = stopped.sku AND other.case_id = stopped.case_id
            AND other.device_id <> stopped.device_id AND status = 'ok' AND impl = 'fleetbench'
    )
),
events AS (
    SELECT
        sightings.*, meaning, is_own,
        -- The log does not show the reset that an event asks for, but a card that works again does.
        coalesce(action = 'reset' AND has_recovered AND NOT is_in_the_run, false) AS is_over,
        CASE
            WHEN is_own THEN 'fail'
            -- An Xid that the table lacks is shown, and fails nothing.
            WHEN is_over OR meaning IS NULL THEN 'warn'
            ELSE severity
        END AS severity,
        CASE WHEN is_own THEN 'reset' WHEN is_over THEN 'none' ELSE coalesce(action, 'none') END
            AS action
    FROM sightings
    LEFT JOIN xid_table USING (event)
    LEFT JOIN own_faults USING (device_id, place, event)
    -- The kernel's log holds every event since the boot, so only those that it has gained are new.
    WHERE is_in_the_run OR len(logged) > coalesce(len(logged_before), 0)
        OR list_max(logged) > list_max(logged_before) + clock_step_s()
)
SELECT
    'health' AS kind, severity, action, event AS cause_code,
    concat(
        concat_ws(': ', if(event ^@ 'xid_', replace(event, 'xid_', 'Xid '), NULL), meaning),
        if(is_own, ', in our own kernel and on this card alone', ''),
        strftime(to_timestamp(max(list_max(logged))), ', logged at %Y-%m-%d %H:%M UTC'),
        if(is_over, ', and the card has since passed and asks for no recovery', '')
    ) AS cause,
    device_id, arg_max(run_id, turn) AS run_id, arg_max(measured_at, turn) AS measured_at,
    arg_min(measured_at, turn) AS since, count(*) AS samples,
    arg_max(nullif(len(logged), 0), turn) AS observed,
    -- The gate judges one run alone, where a line of the log that was accepted must not look new.
    bool_and(log_before IS NULL AND NOT is_in_the_run) AS is_state
FROM events LEFT JOIN memory_passes USING (device_id)
WHERE severity IS NOT NULL AND turn >= coalesce(passed_turn, 0)
GROUP BY device_id, event, meaning, severity, action, is_own, is_over;
