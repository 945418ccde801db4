-- One row for each series whose kernel or method is slower than the one before, on all like
-- devices. The cards are likely sound, so a small loss is a warning, and only while it is new.
-- Skipped if `kernel_changes` is empty.
CREATE VIEW slower_with_new_kernel AS
WITH changes AS (
    SELECT DISTINCT ON (stats_key) * FROM kernel_changes ORDER BY old_sort_key DESC
)
SELECT
    'fleet' AS kind, if(1 - factor > failing_kernel_loss(), 'fail', 'warn') AS severity,
    'configure' AS action, 'kernel' AS cause_code,
    concat_ws(
        '; ',
        version_clue('kernel', new.kernel_id, old.kernel_id, 'was').words,
        version_clue('method', new.method_version, old.method_version, 'was').words,
        'all like devices slowed with the change'
    ) AS cause,
    new.device_id, new.comparison_key, new.run_id, new.measured_at, new.first_at AS since,
    new.rate AS observed, old_level AS expected,
    old_level * (1 - coalesce(slow_limit, assumed_limit())) AS threshold,
    judged_results(old_results) AS samples
FROM changes
JOIN (SELECT stats_key, slow_limit FROM series_status) USING (stats_key)
JOIN last_rows AS new USING (stats_key)
JOIN last_rows AS old ON old.stats_key = old_stats_key
WHERE 1 - factor > coalesce(slow_limit, assumed_limit()) AND observed < threshold
    AND accepted_level IS NULL
    AND (severity = 'fail' OR earlier < recent_results());
