-- One row for each row of a rule that is not accepted, on a device that is not retired. `rank` is 1
-- for the worst. steps.py makes `rule_rows`, the union of all the files in rules/.
-- A rule sets `is_state` for a reading that lasts, such as a link's width, and `clean_at` to when
-- that last read clean. `seen_at` is the time of the result that was accepted.
CREATE TABLE open_findings AS
WITH described AS (
    SELECT
        severity, kind, action, node, found.device_id, pci_bus_id,
        coalesce(workloads.sku, device.sku) AS sku,
        case_id, impl, found.run_id, run_order.place,
        coalesce(since, found.measured_at) AS since, found.measured_at, cause_code, cause,
        observed, expected, threshold, coalesce(found.unit, workloads.unit) AS unit, samples,
        if(case_id IS NULL, NULL, 100 * (observed / expected - 1)) AS change_pct,
        comparison_key, dtype, kernel_id, workloads.source, method_version, is_state, clean_at
    FROM rule_rows AS found
    JOIN device_status AS device USING (device_id)
    LEFT JOIN workloads USING (comparison_key)
    LEFT JOIN run_order ON run_order.run_id = found.run_id
    WHERE state <> 'retired'
)
SELECT
    *,
    row_number() OVER (
        ORDER BY severity, action_rank(action), kind_rank(kind), change_pct, node, device_id,
            case_id, impl, kind, cause_code
    ) AS rank
FROM described AS found
WHERE NOT EXISTS (
    FROM accepted
    WHERE accepted.device_id = found.device_id AND accepted.kind = found.kind
        AND accepted.cause_code = found.cause_code
        AND accepted.case_id IS NOT DISTINCT FROM found.case_id
        AND accepted.impl IS NOT DISTINCT FROM found.impl
        -- Accepting a rate moves a level, which the steps in speed/ have heeded already.
        AND (accepted.case_id IS NULL OR accepted.observed IS NULL)
        -- An event that recurs is new. A state stays accepted while it goes on reading the same.
        AND (was_seen(place, measured_at, until_place, seen_at)
            OR is_state AND found.observed = accepted.observed
                AND coalesce(clean_at < seen_at, true))
);
