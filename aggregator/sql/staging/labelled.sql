-- One row for each device: its labels, as in its latest run.
CREATE VIEW labelled AS
SELECT hash(device_id) AS device, any_value(labels) AS labels FROM last_run_rows GROUP BY device;
