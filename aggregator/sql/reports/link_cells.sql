-- One row for each cell of `report links`: a path, a node's collective, or a set of nodes, in one
-- test. It shows a bad try that still stands, and else the latest one.
CREATE TABLE link_cells AS
WITH gpus AS (
    SELECT
        device_id, pci_bus_id,
        (row_number() OVER (
            PARTITION BY node, source ORDER BY pci_bus_id, naturally(device_id)
        ) - 1)::INTEGER AS gpu
    FROM device_status WHERE state <> 'retired'
),
standing AS (
    SELECT try_id FROM node_faults UNION SELECT try_id FROM pair_faults
),
-- Pairs change from sweep to sweep, and one is out of date when all of its nodes have met others.
current AS (
    SELECT try_id FROM (
        SELECT try_id, sweep, max(sweep) OVER (PARTITION BY test_id, node) AS last_sweep
        FROM pair_checks
    )
    WHERE sweep = last_sweep
),
cells AS (
    SELECT DISTINCT ON (test_id, nodes, if(scope = 'path', device_ids, NULL))
        *, try_id IN (FROM standing) AS is_standing
    FROM link_checks
    WHERE len(nodes) = 1 OR is_standing OR try_id IN (FROM current)
    ORDER BY is_standing DESC, sweep DESC, is_good DESC, fault_rank(fault), place DESC, case_id DESC
)
SELECT
    concat_ws(
        ', ', op, nullif(impl, 'fleetbench'),
        CASE
            WHEN scope = 'path' THEN NULL
            WHEN rail IS NOT NULL THEN 'GPU ' || rail
            WHEN scope = 'node' THEN gpus || ' GPUs'
            ELSE len(nodes) || ' x ' || gpus || if(gpus = 1, ' GPU', ' GPUs')
        END,
        replace(format_bytes(nullif(link_bytes, 0)), '.0 ', ' '), array_to_string(skus, ' and ')
    ) AS test,
    scope, op, impl, case_id, rail, nodes[1] AS node,
    if(scope = 'pair', nodes[2], NULL) AS partner_node, nodes,
    sender.gpu, receiver.gpu AS partner_gpu, sender.device_id, receiver.device_id AS partner_id,
    sender.pci_bus_id, receiver.pci_bus_id AS partner_pci_bus_id,
    link_kind, rate, 'GB/s' AS unit, expected, threshold,
    if(is_standing OR len(accepted_for) = 0, fault, NULL) AS fault,
    reason, run_id, measured_at, test_id, device_ids
FROM cells
LEFT JOIN gpus AS sender ON sender.device_id = if(scope = 'path', device_ids[1], NULL)
LEFT JOIN gpus AS receiver ON receiver.device_id = if(scope = 'path', device_ids[2], NULL)
WHERE scope <> 'path' OR sender.gpu IS NOT NULL AND receiver.gpu IS NOT NULL;
