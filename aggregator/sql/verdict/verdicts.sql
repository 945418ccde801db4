-- One row for each device that is not retired: its verdict, and why. This is the only place that
-- decides whether a device passes. Users read it in `devices`.
CREATE TABLE verdicts AS
WITH expected AS (
    FROM device_status WHERE state <> 'retired'
),
-- What keeps a device from passing, the gravest first.
objections AS (
    SELECT
        device_id, 1 AS gravity, 'failing' AS standing, action, rank,
        CASE
            WHEN change_pct IS NULL OR kind = 'intermittent' THEN cause
            WHEN kind = 'fleet'
                THEN format('{:.1f}% slow, with others of its SKU: {}', -change_pct, cause)
            ELSE format('{:.1f}% slow: {}', -change_pct, cause)
        END AS reason
    FROM open_findings WHERE severity = 'fail'
    UNION ALL
    SELECT device_id, 2, 'not_measured', 'retest', NULL, concat_ws(': ', status, reason) FROM gaps
    UNION ALL
    SELECT
        device_id, 3, 'stale', 'retest', NULL,
        coalesce(
            'last verified on ' || last_verified_at::DATE,
            if(has_passed_links, 'only its links were tested', 'never verified')
        )
    FROM expected WHERE stale
    UNION ALL
    SELECT device_id, 4, 'not_judged', 'retest', NULL, 'too little data to judge its speed'
    FROM speed_checks GROUP BY device_id HAVING NOT bool_or(is_judged)
),
worst AS (
    SELECT DISTINCT ON (device_id) * FROM objections ORDER BY gravity, rank, reason
)
SELECT
    device_id, node,
    CASE WHEN gravity = 1 THEN 'fail' WHEN gravity > 1 THEN 'incomplete' ELSE 'pass' END AS verdict,
    coalesce(standing, 'passing') AS standing,
    coalesce(action, 'none') AS action,
    reason, gravity, rank
FROM expected LEFT JOIN worst USING (device_id);
