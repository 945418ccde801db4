-- One row for each series that slowed down with most of its cohort.
-- Skipped if `slow_series` is empty.
CREATE VIEW slower_together AS
SELECT
    'fleet' AS kind, 'fail' AS severity,
    device_id, status.comparison_key, run_id, measured_at, since,
    cause_code_of(clues) AS cause_code, cause_of(clues) AS cause,
    action_for(cause_code, true) AS action,
    status.rate AS observed, level AS expected,
    level * (1 - member_limit - excuse) AS threshold, samples
FROM slow_series AS status JOIN slow_spells USING (stats_key) JOIN last_rows USING (stats_key)
WHERE shift IS NOT NULL;
