-- One row for each SKU, case and implementation: `coverage` over the shown devices.
CREATE VIEW shown_coverage AS
WITH shown AS (
    SELECT 'fleet' AS scope, * FROM shown_latest
)
SELECT * EXCLUDE (scope) FROM tally('shown');
