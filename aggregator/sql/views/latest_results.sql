-- One row for each device that is not retired, case and implementation: its latest result.
CREATE VIEW latest_results AS
SELECT * EXCLUDE (place, rate, trusted_at, comparison_key, series_id) FROM results_at('latest');
