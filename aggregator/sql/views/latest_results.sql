-- One row for each expected device, case and implementation: its latest result, of any status.
CREATE VIEW latest_results AS
SELECT * EXCLUDE (rate, place, device, sort_key, comparison_key, series, track, variant, stats_key)
FROM counted
WHERE hash(series, place) IN (SELECT hash(series, place_in(sort_key)) FROM latest);
