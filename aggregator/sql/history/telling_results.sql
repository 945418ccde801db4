-- One row for each counted result, but for the readings of health that only repeat.
CREATE VIEW telling_results AS
FROM counted WHERE NOT is_passive(op)
UNION ALL
FROM changed_readings;
