-- One row for each series that is slower than before, alone or with others.
CREATE VIEW slow_series AS
FROM series_status WHERE crossed_limit IS NOT NULL OR shift IS NOT NULL;
