-- One row for each test of a GPU in the chosen runs, with the highest of the limits that can fail
-- it. A card that was swapped during those runs is no part of the delivery.
CREATE TABLE delivered AS
WITH limits AS (
    SELECT series_id, is_judged, list_max(list_filter([
        (level * (1 - slow_limit - heat_allowance), 'its past'),
        (if(is_slower_than_peers IS NULL OR is_accepted, NULL, peer_threshold), 'peers'),
        (if(is_reference_binding AND NOT is_accepted, reference_threshold, NULL), 'reference'),
        -- A weak reference is shown where nothing else has cleared the card.
        (
            if(
                coalesce(is_slower_than_before, is_slower_than_peers) IS NULL
                    AND NOT is_reference_binding AND rate >= reference_threshold,
                reference_threshold, NULL
            ),
            'weak reference'
        )
    ]::STRUCT(rate DOUBLE, source TEXT)[], lambda each: each.rate > 0)) AS highest
    FROM speed_checks
),
link_limits AS (
    SELECT
        run_id, case_id, impl, unnest(members).device_id AS device_id, threshold AS link_threshold,
        if(reference_source IS NULL, 'like paths', 'reference') AS link_source
    FROM link_checks WHERE threshold IS NOT NULL
)
SELECT
    result.* EXCLUDE (rate_trace), is_judged,
    coalesce(highest.rate, link_threshold) AS "limit",
    coalesce(highest.source, link_source) AS limit_from
FROM results_in(chosen_runs()) AS result
LEFT JOIN limits ON limits.series_id = result.series_id AND status = 'ok'
LEFT JOIN link_limits USING (run_id, case_id, impl, device_id)
WHERE is_counted AND NOT is_passive(op) AND vendor IS DISTINCT FROM 'cpu'
    AND device_id IN (SELECT device_id FROM device_status WHERE replaced_by IS NULL);
