-- One row for each try: a copy over one path, or a collective with all of its members.
-- Tries that may be compared share a `test_id`. Those of one run, or of one day's imports, share a
-- `sweep`, which is the place of its first run. `link_checks` is the next step.
CREATE TABLE link_tries AS
WITH members AS (
    SELECT
        run_id, place, measured_at, trusted_at, source, case_id, impl, op, comparison_key,
        device_id, node, sku, peer_labels, partner_ids, gpu_index, link_bytes, link_kind, transport,
        status, reason, reason_code, rate, driver_version,
        op = 'peer-copy' AND len(partner_ids) = 1 AS is_path,
        if(is_path, device_id, least(device_id, list_min(partner_ids))) AS first_member,
        if(source = 'fleetbench', NULL, counted.pci_bus_id) AS imported_address,
        CASE
            WHEN status = 'ok' OR reason_code IN ('partner_failed', 'not_tried') THEN NULL
            WHEN status = 'wrong' THEN 'wrong'
            WHEN status = 'timeout' OR reason_code = 'unkillable' THEN 'hang'
            WHEN status = 'lost' THEN 'died'
            ELSE 'error'
        END AS own_fault,
        carrier_of(link_kind, gpu_direct) AS carrier,
        -- NCCL would have used an active port, unless the operator told it not to.
        list_max(port_gbps) > 0 AND NOT regexp_matches(
            coalesce(link_settings, ''), '(?i)NCCL_IB_DISABLE=1|NCCL_NET=Socket'
        ) AS has_rdma_port
    FROM counted
    LEFT JOIN (SELECT device_id, peer_labels FROM device_readings) USING (device_id)
    WHERE link_round > 0 AND partner_ids IS NOT NULL
        AND status NOT IN ('unsupported', 'busy', 'pending')
        AND coalesce(reason_code, '') NOT IN ('setup', 'driver', 'device_gone')
),
tries AS (
    SELECT
        hash(run_id, case_id, impl, first_member) AS try_id,
        run_id, place, source, case_id, impl, op,
        max(measured_at) AS measured_at, max(trusted_at) AS trusted_at,
        list_sort(list_distinct(list(node))) AS nodes,
        CASE
            WHEN is_path THEN 'path' WHEN len(nodes) = 1 THEN 'node'
            WHEN len(nodes) = 2 THEN 'pair' ELSE 'group'
        END AS scope,
        if(is_path, [first_member, any_value(partner_ids[1])], list_sort(list(device_id)))
            AS device_ids,
        list({device_id: device_id, node: node, comparison_key: comparison_key}) AS members,
        list_sort(list_distinct([min(sku), max(sku)])) AS skus,
        [min(peer_labels), max(peer_labels)] AS labels,
        min(link_bytes) AS link_bytes, min(gpu_index) AS gpu_index,
        min(coalesce(imported_address, gpu_index::TEXT)) AS slot,
        slot = max(coalesce(imported_address, gpu_index::TEXT)) AS is_one_slot,
        arg_min(COLUMNS('^(link_kind|transport|carrier)$'), coalesce(carrier_rank(carrier), 9)),
        coalesce(bool_and(coalesce(has_rdma_port, false)), false) AS has_rdma_ports,
        min(driver_version) AS driver_version,
        if(bool_and(status = 'ok'), min(rate), NULL) AS rate,
        arg_min(own_fault, fault_rank(own_fault)) AS failure,
        arg_min(reason, fault_rank(own_fault) || reason) AS reason,
        -- Wrong data shows where it arrives, so the sender is a suspect too.
        CASE failure
            WHEN 'wrong' THEN nodes
            WHEN 'died' THEN list(node) FILTER (own_fault = 'died')
            ELSE coalesce(list(node) FILTER (own_fault IS NOT NULL), nodes)
        END AS suspects
    FROM members
    GROUP BY run_id, place, source, case_id, impl, op, is_path, first_member
    HAVING (is_path OR count(*) = max(len(partner_ids)) + 1)
        AND (bool_and(status = 'ok') OR failure IS NOT NULL)
        -- A node that is silent, with no partner left waiting for it, is only not measured.
        AND (failure IS DISTINCT FROM 'died' OR bool_or(is_failed(status)))
),
in_sweeps AS (
    SELECT
        *,
        if(
            source = 'fleetbench', place, min(place) OVER (PARTITION BY source, measured_at::DATE)
        ) AS sweep,
        count(DISTINCT device_ids[1]) OVER (PARTITION BY run_id, scope, nodes) AS senders
    FROM tries
),
described AS (
    SELECT
        *,
        -- A node's paths stay the same test when a run takes only some of its GPUs.
        if(
            scope = 'path', max(senders) OVER (PARTITION BY source, scope, nodes),
            len(device_ids) // len(nodes)
        ) AS gpus,
        -- A rail is the same GPU of each node, and so the same NIC. A scheduler may have given each
        -- imported test any GPU, and they then test the nodes.
        if(
            len(nodes) > 1 AND len(device_ids) = len(nodes) AND (source = 'fleetbench'
                OR bool_and(is_one_slot) OVER (PARTITION BY sweep, op, len(device_ids), scope)),
            slot, NULL
        ) AS rail
    FROM in_sweeps
)
SELECT
    hash(source, op, impl, scope, link_bytes, len(nodes), gpus, rail, skus, labels) AS test_id,
    * EXCLUDE (labels, slot, is_one_slot, senders),
    -- Only tries that went the same way have like rates. A V100 reaches some partners over one
    -- NVLink of 24 GB/s and some over two, and an import does not say which.
    concat_ws(' ', coalesce(link_kind, 'unknown'), carrier, if(scope = 'path', coalesce(
        transport, if(skus[1] LIKE '%V100-SXM2%', ceil(rate / 24.2 - 0.1)::TEXT, NULL)
    ), NULL)) AS way
FROM described;
