-- One row for each series whose kernel or method is slower than the one before, on all like
-- devices. The cards are likely sound, so a small loss is a warning, and only while it is new.
CREATE TABLE slower_with_new_kernel AS
SELECT
    'fleet' AS kind,
    if(1 - factor > failing_kernel_loss(), 'fail', 'warn') AS severity,
    'configure' AS action, 'kernel' AS cause_code,
    concat_ws(
        '; ',
        difference('kernel', new.kernel_id, old.kernel_id, 'was'),
        difference('method', new.method_version, old.method_version, 'was'),
        'all like devices slowed with the change'
    ) AS cause,
    device_id, comparison_key, run_id, measured_at, first_at AS since,
    rate AS observed, old_level AS expected,
    old_level * (1 - coalesce(slow_limit, assumed_limit())) AS threshold,
    samples
FROM kernel_changes
JOIN speed_checks USING (series_id, comparison_key, old_series_id)
JOIN (SELECT series_id, first_at FROM series_pasts) USING (series_id)
JOIN workloads AS new USING (comparison_key)
JOIN workloads AS old ON old.comparison_key = old_key
WHERE 1 - factor > coalesce(slow_limit, assumed_limit()) AND observed < threshold
    AND series_id NOT IN (SELECT series_id FROM accepted_rates WHERE accepted_level IS NOT NULL)
    AND (severity = 'fail' OR earlier_results < recent_results());
