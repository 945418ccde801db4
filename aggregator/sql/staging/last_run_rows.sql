-- One row for each result of a device's latest run, with the names that `last_rows` leaves out.
CREATE VIEW last_run_rows AS
SELECT device_id, serial, labels FROM results
-- Picking rows by their times spares reading the other columns of all the rest.
WHERE measured_at IN (SELECT measured_at FROM last_rows WHERE is_latest)
    AND hash(device_id, run_id) IN (SELECT hash(device_id, run_id) FROM device_status);
