-- Each device's latest row for each case and implementation, whatever its status.
CREATE VIEW latest_results AS
WITH latest_of_series AS (
    SELECT device_id, case_id, impl, arg_max(run_id, measured_at) AS run_id
    FROM results
    GROUP BY device_id, case_id, impl
),
latest_of_node AS (
    SELECT node, arg_max(run_id, measured_at) AS run_id FROM results GROUP BY node
)
SELECT results.*
FROM results
SEMI JOIN latest_of_series USING (device_id, case_id, impl, run_id)
JOIN latest_of_node USING (node)
-- A row with no SKU stands for a card that could not say what it is. Once mended, the card reports
-- under its real id, and would never replace that row.
WHERE results.sku IS NOT NULL OR results.run_id = latest_of_node.run_id;
