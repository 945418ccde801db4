-- The latest row of each expected device for each case and implementation, whatever its status.
CREATE VIEW latest AS
SELECT evidence.* REPLACE (
    if(is_left_out, 'lost', status) AS status,
    if(is_left_out, 'the latest import of its SKU lacks it', reason) AS reason,
    if(is_left_out, NULL, rate) AS rate,
    if(is_left_out, NULL, pct_of_peak) AS pct_of_peak
)
FROM evidence
JOIN sightings USING (device)
WHERE row_key IN (SELECT latest_row FROM tracks)
    AND state <> 'retired'
    AND (evidence.sku IS NOT NULL OR evidence.node IS NULL OR evidence.run_id = sightings.run_id);
