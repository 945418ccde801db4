-- One row for each SKU, case and implementation: the fleet as last seen.
CREATE TABLE coverage AS
WITH whole_fleet AS (
    SELECT 'fleet' AS scope, latest.*, out_dtype, pipe
    FROM latest JOIN workloads USING (comparison_key)
    WHERE NOT is_passive(latest.op)
)
SELECT * EXCLUDE (scope) FROM tally('whole_fleet');
