-- One row for each thing that keeps a delivered GPU from `pass`, the gravest first. Acceptance is
-- stricter than the nightly verdict: every case must have run, and a warning counts until it is
-- accepted. `verdicts_today` is `devices` without the chosen runs' cut-off.
CREATE VIEW delivery_objections AS
WITH found AS (
    SELECT
        *,
        if(change_pct IS NULL OR kind = 'link', cause, format('too slow ({})', cause_code))
            AS words
    FROM ranked_findings
)
SELECT device_id, 'fail' AS verdict, words AS reason, 1 AS gravity, rank FROM found
WHERE severity = 'fail'
UNION ALL
SELECT device_id, 'fail', 'it has failed since: ' || today.reason, 2, 0
FROM verdicts_today AS today JOIN verdicts AS at_the_time USING (device_id)
WHERE today.verdict = 'fail' AND at_the_time.verdict <> 'fail'
UNION ALL
SELECT device_id, 'incomplete', 'it has been retired', 3, 0 FROM verdicts_today
WHERE verdict IS NULL
UNION ALL
SELECT device_id, 'incomplete', words || ', so test it again', 4, rank FROM found
WHERE severity = 'warn' AND action = 'retest'
UNION ALL
SELECT
    device_id, 'incomplete',
    concat('warning: ', format('{:.0f}% slow, ', -change_pct), cause), 4, rank
FROM found
WHERE severity = 'warn' AND action <> 'retest'
    AND (is_on_health(kind, case_id) OR kind = 'reference')
UNION ALL
SELECT device_id, 'incomplete', 'not tested: ' || coalesce(reason, status), 5, 0 FROM delivered
WHERE is_missing(status)
UNION ALL
SELECT device_id, 'incomplete', format('not tested: {}, as its partners failed', op), 5, 0
FROM delivered GROUP BY device_id, op
HAVING bool_and(reason_code IS NOT DISTINCT FROM 'partner_failed')
UNION ALL
SELECT
    device_id, 'incomplete',
    CASE
        WHEN bool_or(status = 'ok' AND NOT is_link(op))
            THEN 'no rate has a limit, which takes 3 like GPUs or a reference rate'
        WHEN bool_or(status = 'ok') THEN 'only its links were tested'
        ELSE 'no case was verified'
    END,
    6, 0
FROM delivered GROUP BY device_id HAVING bool_or(is_judged) IS NOT true
ORDER BY gravity, rank, reason;
