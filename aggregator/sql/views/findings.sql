-- One row for each device and kind of finding, and for each case where one applies, worst first.
CREATE VIEW findings AS
SELECT * EXCLUDE (rank) FROM ranked_findings ORDER BY rank;
