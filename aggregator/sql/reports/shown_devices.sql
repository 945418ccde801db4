-- One row for each device that a report shows, with its verdict. A retired one has none.
-- scope.py makes `hidden_devices`, as `--node` and the like ask. No verdict reads it: a device is
-- always judged against the whole fleet.
CREATE VIEW shown_devices AS
SELECT device_status.*, verdict, standing, action, reason
FROM device_status ANTI JOIN hidden_devices USING (device_id) LEFT JOIN verdicts USING (device_id);
