-- One row for each series that is far under its reference rate or its peak, and is not excused.
CREATE VIEW low_series AS
FROM series_status
WHERE (rate < reference_rate * (1 - reference_limit) OR pct_of_peak < least_pct_of_peak())
    AND NOT is_excused;
