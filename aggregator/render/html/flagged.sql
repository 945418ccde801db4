-- One row for each device with a finding or a gap, worst first: a `fault` of its own, a slowdown
-- `together` with others, a `gap`, or a `warning`.
WITH troubles AS (
    SELECT
        device_id, rank, case_id, impl, change_pct, since, cause, action,
        CASE WHEN severity = 'warn' THEN 'warning' WHEN kind = 'fleet' THEN 'together' ELSE 'fault' END
            AS level,
        CASE WHEN severity = 'warn' THEN 'warning' WHEN kind = 'failure' THEN cause_code ELSE kind END
            AS label,
        -- What a line of a notice links to.
        if(level = 'fault', NULL, concat_ws(' ', level, kind, cause_code)) AS group_name,
        kind_rank(kind) AS kind_rank, greatest(0, epoch(now() - measured_at)) / 86400 AS age_days,
        if(change_pct IS NULL, NULL, expected) AS expected_rate
    FROM shown_findings
    UNION ALL BY NAME
    SELECT
        device_id, 'gap' AS level, if(status = 'lost' AND state = 'absent', 'absent', status) AS label,
        'retest' AS action, case_id, impl, reason AS cause, last_verified_at AS since
    FROM gaps JOIN (SELECT device_id, state, last_verified_at FROM shown_devices) USING (device_id)
),
numbered AS (
    SELECT
        *,
        list_position(['fault', 'together', 'gap', 'warning'], level) AS level_rank,
        row_number() OVER (ORDER BY level_rank, rank, device_id, case_id, impl, label) AS number
    FROM troubles
),
summed AS (
    SELECT
        min(number) AS number, list_sort(list(DISTINCT label)) AS labels,
        list_sort(list_distinct(list(group_name))) AS groups,
        count(DISTINCT (case_id, impl)) FILTER (case_id IS NOT NULL) AS cases
    FROM numbered GROUP BY device_id
)
SELECT
    row_number() OVER (
        ORDER BY level_rank, action_rank(numbered.action), kind_rank, change_pct, naturally(node), pci_bus_id,
            naturally(device_id)
    ) AS place,
    device_id AS id, level, [label] || list_filter(labels, lambda other: other <> label) AS kinds,
    groups, round(change_pct, 2) AS change_pct, floor(epoch(since))::BIGINT AS since,
    floor(age_days)::INTEGER AS age_days, cause, case_id, impl, cases,
    if(verdict = 'fail', shown_devices.action, numbered.action) AS action,
    printf('%.4g', expected_rate)::DOUBLE AS expected_rate
FROM summed JOIN numbered USING (number) JOIN shown_devices USING (device_id)
