-- One row for each finding that fails a device for its speed or for a wrong result, worst first.
CREATE TABLE regressions AS
FROM regressions_in('open_findings');
