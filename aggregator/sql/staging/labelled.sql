-- One row for each device: its labels, as in its latest run.
CREATE VIEW labelled AS
SELECT hash(device_id) AS device, any_value(labels) AS labels
FROM results
WHERE hash(device_id, run_id) IN (SELECT hash(device_id, run_id) FROM device_status)
GROUP BY device;
