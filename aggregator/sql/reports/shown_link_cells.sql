-- One row for each row of `link_cells` that has a shown device which is not retired.
CREATE VIEW shown_link_cells AS
WITH shown AS (
    SELECT DISTINCT test_id, device_ids
    FROM (SELECT test_id, device_ids, unnest(device_ids) AS device_id FROM link_cells)
    SEMI JOIN (FROM shown_devices WHERE verdict IS NOT NULL) USING (device_id)
)
FROM link_cells SEMI JOIN shown USING (test_id, device_ids);
