-- One row for each series that slowed down with most of its cohort.
CREATE TABLE slower_together AS
SELECT
    'fleet' AS kind, 'fail' AS severity, action_for(cause_code, true) AS action,
    cause_code, cause, device_id, comparison_key, run_id, measured_at, since,
    rate AS observed, level AS expected, level * (1 - member_limit - heat_allowance) AS threshold,
    samples
FROM speed_checks JOIN slow_streaks USING (series_id) JOIN clues USING (series_id)
WHERE shared_loss IS NOT NULL AND against = 'was';
