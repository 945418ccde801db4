-- One row for each GPU and link operation with a fault that `node_faults` or `pair_faults` lays on
-- it, on one of its links, on its NIC or on its node.
CREATE TABLE bad_links AS
WITH each_test AS (
    SELECT DISTINCT ON (device_id, test_id)
        test_id, node, device_id, comparison_key, source, op, scope, rail, driver_version, carrier,
        blame, is_confirmed, fault, reason, rate, expected, threshold, reference_source,
        list_sort(list(DISTINCT partner) OVER same_blame) AS partners,
        count(*) OVER same_blame AS samples,
        min(measured_at) OVER test AS since,
        max({place: place, run_id: run_id, measured_at: measured_at, trusted_at: trusted_at})
            OVER test AS latest,
        -- Nodes that pass with others are sound, and one slow copy may be chance.
        fault <> 'wrong' AND blame = 'route'
            OR fault = 'slow' AND blame = 'link' AND NOT is_confirmed AS is_warning
    FROM (FROM node_faults UNION ALL BY NAME FROM pair_faults) JOIN link_checks USING (try_id)
    WINDOW test AS (PARTITION BY device_id, test_id),
        same_blame AS (PARTITION BY device_id, test_id, blame)
    ORDER BY is_warning, is_confirmed DESC, fault_rank(fault), place DESC, rate, partner, case_id
),
-- A node's sweeps in which all was good, within it or with its partners.
clean_sweeps AS MATERIALIZED (
    SELECT
        node, source, scope, list(DISTINCT test_id) AS test_ids, max(trusted_at) AS passed_at,
        min(driver_version) AS driver_version
    FROM link_checks, unnest(nodes) AS each (node)
    GROUP BY node, source, scope, sweep, op HAVING bool_and(is_good)
),
passes AS (
    SELECT test_id, node, driver_version, max(passed_at) AS passed_at
    FROM clean_sweeps, unnest(test_ids) AS each (test_id) GROUP BY ALL
),
fleets AS (
    SELECT test_id, count(DISTINCT node) AS like_nodes
    FROM link_checks, unnest(nodes) AS each (node) GROUP BY test_id
),
standing AS (
    SELECT
        *,
        -- Only other nodes can show that the test itself works. A blamed pair has shown that.
        scope = 'pair' OR EXISTS (
            FROM passes
            WHERE passes.test_id = found.test_id AND passes.node <> found.node
                AND passed_at >= latest.trusted_at - like_node_age()
                AND coalesce(passes.driver_version = found.driver_version, true)
        ) AS do_others_pass
    FROM each_test AS found
    -- We cannot run another tool's test, so a later one of ours stands in for it.
    WHERE source = 'fleetbench' OR fault = 'wrong' OR NOT EXISTS (
        FROM clean_sweeps AS ours
        WHERE ours.source = 'fleetbench' AND ours.node = found.node
            AND ours.scope = replace(found.scope, 'group', 'pair')
            AND ours.passed_at > latest.trusted_at
    )
),
weighed AS MATERIALIZED (
    SELECT
        *,
        -- Slow GPUs on many nodes are still so many faults.
        blame IN ('node', 'unknown') AND fault <> 'died'
            OR blame IN ('gpu', 'link') AND fault <> 'slow' AS may_be_setting,
        count(DISTINCT node) OVER (PARTITION BY test_id, fault, may_be_setting) AS nodes_alike,
        may_be_setting AND 2 * nodes_alike > like_nodes
            AND nodes_alike >= if(scope IN ('path', 'node'), 2, fewest_like_devices())
            AS is_setting,
        rail IS NOT NULL AND blame IN ('node', 'unknown') AND fault <> 'died'
            AND count(DISTINCT rail) OVER (PARTITION BY node, source, blame) = 1 AS is_nic,
        CASE
            WHEN is_setting OR blame = 'network' THEN 'configure'
            WHEN is_confirmed AND do_others_pass THEN 'inspect'
            ELSE 'retest'
        END AS action
    FROM standing JOIN fleets USING (test_id)
),
-- A bad link spoils its node's collectives, and a bad NIC its whole pairs. That is one fault.
unexplained AS (
    SELECT
        *,
        array_to_string(partners[:3], ', ')
            || if(len(partners) > 3, format(' and {} more', len(partners) - 3), '') AS others
    FROM weighed AS wide
    WHERE scope = 'path' OR rail IS NOT NULL OR NOT EXISTS (
        FROM weighed AS narrow
        WHERE narrow.node = wide.node AND NOT narrow.is_warning
            AND (narrow.scope = 'path' OR wide.scope <> 'node'
                AND (narrow.scope = 'node' OR narrow.is_nic))
            AND fault_rank(narrow.fault) <= fault_rank(wide.fault)
            AND action_rank(narrow.action) <= action_rank(wide.action)
    )
)
SELECT DISTINCT ON (device_id, op)
    'link' AS kind, if(is_warning, 'warn', 'fail') AS severity, action,
    CASE WHEN is_setting THEN 'setting' WHEN is_nic AND blame = 'node' THEN 'nic' ELSE blame END
        AS cause_code,
    concat(op, CASE fault
        WHEN 'wrong' THEN ' delivers wrong data ' WHEN 'died' THEN ' lost the node '
        WHEN 'hang' THEN ' hangs ' WHEN 'error' THEN ' fails '
        WHEN 'fallback' THEN ' falls back to ' || carrier || ' ' ELSE ' is slow '
    END, CASE
        WHEN is_setting THEN format(
            'on {} of {} like nodes, so the suspect is the software or a setting{}',
            nodes_alike, like_nodes, if(fault = 'fallback', '', ', such as IOMMU or ACS')
        )
        WHEN blame = 'gpu' THEN format('on this GPU''s links to {} others', len(partners))
        WHEN blame = 'link' THEN 'on its link to ' || others
        WHEN scope = 'path' THEN 'on most links within its node'
        WHEN scope = 'node' THEN 'within its node'
        WHEN fault = 'died' THEN 'in the middle of a try with ' || others
        WHEN cause_code = 'nic' THEN 'through this GPU''s NIC, with every partner: ' || others
        WHEN blame = 'node' THEN 'on its node, with every partner: ' || others
        WHEN blame = 'network' THEN format(
            'between the groups of {}, so the suspect is the network and no node', others
        )
        WHEN blame = 'route' THEN format('with {}, though each passes with other nodes', others)
        ELSE format('with {}, and no other pair shows which end is at fault', others)
    END,
        '; ' || reason,
        if(fault = 'slow', '; under the reference: ' || reference_source, NULL),
        if(is_confirmed AND action = 'retest', '; no like node has passed that test of late', NULL)
    ) AS cause,
    device_id, comparison_key, latest.run_id, latest.measured_at, since, samples, 'GB/s' AS unit,
    if(fault = 'slow', rate, NULL) AS observed,
    if(fault = 'slow', expected, NULL) AS expected,
    if(fault = 'slow', threshold, NULL) AS threshold
FROM unexplained
ORDER BY is_warning, action_rank(action), fault_rank(fault), latest.place DESC, rail NULLS FIRST,
    test_id;
