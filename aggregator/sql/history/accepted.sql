-- One row for each finding that someone accepted. They saw the results up to `until_place`.
CREATE TABLE accepted AS
WITH starts AS (
    SELECT started_at, max(place) AS place FROM run_order GROUP BY started_at
)
SELECT
    device_id, kind, case_id, impl, cause_code, rate AS observed, measured_at AS seen_at,
    -- The run may have been deleted since. The last one before it then stands in.
    coalesce(own.place, earlier.place, 0) AS until_place,
    hash(device_id, comparison_key_of(sku, case_id, impl, kernel_id, source, method_version))
        AS series_id
FROM decisions
LEFT JOIN run_order AS own USING (run_id)
ASOF LEFT JOIN starts AS earlier
    ON coalesce(start_in(decisions.run_id), measured_at) >= earlier.started_at
WHERE in_force AND action = 'accept';
