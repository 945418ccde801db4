-- One row for each try, with what was due of it and its `fault`, if it has one.
-- `node_faults` and `pair_checks` are the next steps.
CREATE TABLE link_checks AS
WITH carried AS (
    SELECT
        *,
        -- Like paths have the same ends. Only on an SXM board does every path have NVLinks.
        if(len(nodes) > 1 OR is_bridged IS false, NULL, device_ids) AS ends,
        max(carrier_rank(carrier)) OVER (
            PARTITION BY test_id, ends, if(len(nodes) > 1, sweep, NULL)
        ) AS best_in_sweep
    FROM link_tries LEFT JOIN nvlink_table ON nvlink_table.sku = skus[1]
),
sides AS (
    SELECT
        try_id, level, host_level, host_floor,
        max(best_in_sweep) OVER (PARTITION BY each.test_id, each.node, ends) AS best_rank
    FROM (SELECT *, unnest(nodes) AS node FROM carried) AS each
    LEFT JOIN link_levels USING (test_id, node, way)
),
usual AS (
    SELECT try_id, max(COLUMNS('^(level|host_level|host_floor|best_rank)$'))
    FROM sides GROUP BY try_id
),
reference AS (
    SELECT DISTINCT ON (try_id) try_id, known.rate AS reference_rate,
        known.source AS reference_source
    FROM link_tries AS try JOIN reference_rates AS known
        ON known.sku = skus[1] AND known.op = try.op AND known.gpus = try.gpus
    WHERE len(nodes) = if(try.op = 'all-to-all', 2, 1) AND coalesce(link_bytes >= size, true)
    ORDER BY is_own DESC, size DESC
),
-- The tries of each device that has an accepted finding, and whether that `accept` saw them.
of_accepted AS (
    SELECT
        try_id, test_id, sweep, scope, rate, carrier, try.device_id,
        bool_or(
            place = until_place OR sweep <= until_place AND measured_at <= seen_at
        ) AS is_seen,
        bool_or(accepted.case_id = try.case_id) AS is_named
    FROM (SELECT *, unnest(device_ids) AS device_id FROM link_tries) AS try
    JOIN accepted ON accepted.device_id = try.device_id
    WHERE kind = 'link' AND accepted.case_id IS NOT NULL
    GROUP BY ALL
),
-- What the device showed last is normal from then on. Unless that very test was accepted, a slow
-- partner does not count.
accepted_levels AS (
    SELECT
        device_id, test_id, scope = 'path' OR bool_or(is_named) AS takes_worst,
        if(takes_worst, min(rate), max(rate)) AS accepted_rate,
        if(takes_worst, min(carrier_rank(carrier)), max(carrier_rank(carrier))) AS accepted_rank
    FROM of_accepted WHERE is_seen
    GROUP BY device_id, test_id, scope, sweep
    QUALIFY sweep = max(sweep) OVER (PARTITION BY device_id, test_id)
),
excuses AS (
    SELECT
        try_id, list(device_id) FILTER (is_seen) AS accepted_for,
        min(accepted_rate) FILTER (NOT is_seen) AS accepted_rate,
        min(accepted_rank) FILTER (NOT is_seen) AS accepted_rank
    FROM of_accepted LEFT JOIN accepted_levels USING (device_id, test_id)
    GROUP BY try_id
),
limits AS (
    SELECT
        *,
        1 - link_limit(scope, link_kind) AS kept_share,
        reference_rate * (1 - link_reference_limit()) AS reference_floor,
        greatest(level * kept_share, host_floor, reference_floor) AS usual_floor,
        least(best_rank, accepted_rank) AS due_rank
    FROM link_tries JOIN usual USING (try_id)
    LEFT JOIN reference USING (try_id) LEFT JOIN excuses USING (try_id)
)
SELECT
    COLUMNS('^(try_id|test_id|run_id|place|sweep|measured_at|trusted_at|source|case_id|impl|op)$'),
    COLUMNS('^(scope|nodes|device_ids|members|skus|gpus|rail|link_bytes|link_kind|carrier)$'),
    driver_version, suspects, reason, rate, coalesce(accepted_for, []) AS accepted_for,
    if(usual_floor IS NULL, NULL, least(usual_floor, accepted_rate * kept_share)) AS threshold,
    CASE threshold
        WHEN level * kept_share THEN level
        WHEN host_floor THEN host_level
        WHEN reference_floor THEN reference_rate
        ELSE accepted_rate
    END AS expected,
    if(threshold = reference_floor, reference_source, NULL) AS reference_source,
    CASE
        WHEN failure IS NOT NULL THEN failure
        WHEN carrier_rank(carrier) < due_rank THEN 'fallback'
        WHEN carrier = 'sockets' AND has_rdma_ports AND accepted_rank IS NULL THEN 'fallback'
        WHEN rate < threshold THEN 'slow'
    END AS fault,
    fault IS NULL AS is_good
FROM limits;
