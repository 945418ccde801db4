-- One row for each test of a shown device: its latest result. A reading of health is no test.
CREATE VIEW shown_latest AS
SELECT latest.*, out_dtype, pipe
FROM latest ANTI JOIN hidden_devices USING (device_id) JOIN workloads USING (comparison_key)
WHERE NOT is_passive(latest.op);
