-- One row for each result that a verdict may rest on, now or after later runs. Keeping any others
-- as well changes no verdict, so a `prune` that stops halfway is harmless.
CREATE VIEW needed_rows AS
WITH rates AS (
    SELECT
        hash(run_id, device_id, case_id, impl) AS result, series, status, place, sort_key, rate,
        device, node, poll_of(counted) AS poll, is_vote(counted) AS is_vote,
        ecc_corrected > 0 AS has_errors
    FROM counted
),
-- A gain counts from the last `accept`, and an `undo` may bring back any earlier one.
stretches AS (
    SELECT rates.*, until_place AS stretch
    FROM rates ASOF LEFT JOIN accepted
        ON accepted.series = rates.series AND place >= until_place
),
marked AS (
    SELECT
        *,
        row_number() OVER oldest_first <= noise_results()
            OR count(*) OVER from_here <= recent_results()
            OR row_number() OVER fastest_first <= lasting_results() AND status = 'ok' AS is_judged,
        -- Whatever the limit, a slow spell's last good result is faster than all after it.
        coalesce(rate > max(rate) OVER later, false)
            OR stretch IS DISTINCT FROM lead(stretch) OVER oldest_first AS may_be_last_good
    FROM stretches
    WINDOW
        oldest_first AS (PARTITION BY series, status ORDER BY sort_key),
        from_here AS (oldest_first ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING),
        later AS (oldest_first ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING),
        fastest_first AS (PARTITION BY series, status, stretch ORDER BY rate DESC)
)
SELECT result FROM marked
QUALIFY is_judged OR may_be_last_good OR is_failed(status) OR has_errors
    OR lag(may_be_last_good) OVER (PARTITION BY series, status ORDER BY sort_key)
-- The rules on health read these devices' whole history.
UNION ALL SELECT hash(run_id, device_id, case_id, impl) FROM troubled_rows
-- A disputed digest needs all that gave it, and each voter for a clear winner once.
UNION ALL SELECT result FROM rates
WHERE is_vote AND poll IN (SELECT poll FROM polls WHERE NOT is_landslide)
UNION ALL SELECT arg_max(result, sort_key) FROM rates
WHERE is_vote AND poll IN (SELECT poll FROM polls WHERE is_landslide) GROUP BY poll, device
-- When a card came to a node and left it tells whether it was swapped.
UNION ALL SELECT unnest([arg_min(result, sort_key), arg_max(result, sort_key)]) FROM rates
WHERE status NOT IN ('lost', 'pending') GROUP BY device, node
-- A run's first result gives it its place, and a retired run may be brought back.
UNION ALL SELECT arg_min(result, sort_key) FROM rates GROUP BY place
UNION ALL SELECT hash(run_id, device_id, case_id, impl) FROM results
WHERE run_id IN (FROM retired_runs);
