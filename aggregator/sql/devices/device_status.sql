-- One row for each device: whether it is still expected, whether it is there, and whether it is
-- stale.
CREATE TABLE device_status AS
WITH retirements AS (
    SELECT device_id, max(measured_at) AS retired_at
    FROM decisions WHERE in_force AND action = 'retire' AND kind = 'device'
    GROUP BY device_id
),
gpu_nodes AS (
    SELECT node, max(place) AS gpu_place FROM last_seen WHERE vendor <> 'cpu' GROUP BY node
),
known AS (
    SELECT
        last_seen.* REPLACE (
            greatest(last_seen.last_verified_at, retested.last_verified_at) AS last_verified_at,
            greatest(last_seen.verified_place, retested.verified_place) AS verified_place
        )
    FROM last_seen
    ANTI JOIN ended_placeholders USING (device_id)
    LEFT JOIN retested_imports AS retested USING (device_id)
)
SELECT
    known.* EXCLUDE (series_id),
    left_out.run_id AS left_out_of,
    replaced_by,
    coalesce(last_verified_at < now() - max_age(), true) AS stale,
    CASE
        WHEN replaced_by IS NOT NULL THEN 'retired'
        -- A retired card is expected again when it answers, and a placeholder when it recurs.
        WHEN retired_at IS NOT NULL
            AND (if(sku IS NULL, measured_at, last_seen_at) > retired_at) IS NOT true THEN 'retired'
        -- A run that sees no GPU measures the CPU, which the node's next run of GPUs does not.
        WHEN vendor = 'cpu' AND source = 'fleetbench' AND NOT is_failed(status)
            AND known.place < gpu_place THEN 'retired'
        WHEN status = 'lost' OR left_out_of IS NOT NULL THEN 'absent'
        WHEN status = 'pending' AND device_id IN (SELECT device_id FROM gone_devices) THEN 'absent'
        ELSE 'present'
    END AS state
FROM known
LEFT JOIN retirements USING (device_id)
LEFT JOIN replacements USING (device_id)
LEFT JOIN left_out_of_imports AS left_out USING (device_id)
LEFT JOIN gpu_nodes USING (node);
