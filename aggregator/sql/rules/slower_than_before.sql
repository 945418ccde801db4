-- One row for each series that is slower than its own level.
-- Skipped if `slow_series` is empty.
CREATE VIEW slower_than_before AS
WITH slow AS (
    SELECT
        status.*, device_id, run_id, measured_at, since,
        if(
            is_kernel_suspect,
            list_append(clues, clue(true, 'kernel', 'the kernel or the method changed with it')),
            clues
        ) AS found_clues
    FROM slow_series AS status JOIN slow_spells USING (stats_key) JOIN last_rows USING (stats_key)
    WHERE is_slow
)
SELECT
    'history' AS kind, device_id, comparison_key, run_id, measured_at, since,
    if(
        NOT is_confirmed AND crossed_limit = slow_limit AND is_lone_dip(slow_cases, cases, loss)
            AND NOT is_slow_overall,
        'warn', 'fail'
    ) AS severity,
    cause_code_of(found_clues) AS cause_code, cause_of(found_clues) AS cause,
    if(severity = 'warn', 'retest', action_for(cause_code, is_confirmed)) AS action,
    rate AS observed, level AS expected, level * (1 - crossed_limit - excuse) AS threshold, samples
FROM slow;
