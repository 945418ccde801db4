-- One row for each row of `findings` that a report shows, with its `rank`.
CREATE VIEW shown_findings AS
FROM ranked_findings ANTI JOIN hidden_devices USING (device_id);
