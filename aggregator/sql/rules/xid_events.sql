-- One row for each Xid that a device has had since it was accepted, or passed the memory test.
-- Skipped if `troubled_rows` is empty.
CREATE VIEW xid_events AS
WITH logs AS (
    SELECT *, lag(logged_xids IGNORE NULLS) OVER in_time AS logged_before
    FROM troubled_rows
    WINDOW in_time AS (PARTITION BY device_id ORDER BY sort_key, measured_at)
),
-- The kernel's log holds every Xid since the boot, so only those that it has gained are new.
events AS (
    SELECT
        *,
        unnest(list_distinct(coalesce(xids, []) || [
            each FOR each IN coalesce(logged_xids, [])
            IF occurrences(logged_xids, each) > occurrences(coalesce(logged_before, []), each)
        ])) AS xid
    FROM logs WHERE len(xids) > 0 OR len(logged_xids) > 0
),
-- An application's Xid is the card's if it stopped our own kernel, on that card alone.
own_faults AS (
    SELECT sku, case_id, xid FROM events
    WHERE xid IN (13, 31) AND list_contains(xids, xid) AND status = 'error' AND impl = 'fleetbench'
        AND (sku, case_id) IN (
            SELECT sku, case_id FROM last_rows WHERE status = 'ok' AND impl = 'fleetbench'
            GROUP BY ALL HAVING min(device) <> max(device)
        )
    GROUP BY ALL
    HAVING count(DISTINCT device_id) = 1
),
judged AS (
    SELECT
        events.*, meaning, status = 'error' AND own_faults.xid IS NOT NULL AS is_own,
        -- An Xid that the table lacks is shown, and fails nothing.
        CASE WHEN is_own THEN 'fail' WHEN meaning IS NULL THEN 'warn' ELSE severity END AS weight,
        if(is_own, 'reset', coalesce(action, 'none')) AS advice
    FROM events LEFT JOIN xid_table USING (xid) LEFT JOIN own_faults USING (sku, case_id, xid)
)
SELECT
    'health' AS kind, weight AS severity, advice AS action, 'xid_' || xid AS cause_code,
    concat_ws(': ', 'Xid ' || xid, meaning)
        || if(is_own, ', in our own kernel and on this card alone', '') AS cause,
    device_id, count(DISTINCT run_id) AS samples,
    arg_max(run_id, sort_key) AS run_id, arg_max(measured_at, sort_key) AS measured_at,
    arg_min(measured_at, sort_key) AS since
FROM judged LEFT JOIN memory_passes USING (device_id)
WHERE weight IS NOT NULL AND sort_key >= coalesce(passed_key, -1)
GROUP BY device_id, xid, meaning, weight, advice, is_own;
