-- One row for each result that the verdict rests on. That leaves out retired runs and, if runs are
-- chosen, all that came after them.
CREATE VIEW counted AS
SELECT keyed_results.* EXCLUDE (is_counted)
FROM keyed_results
ANTI JOIN chosen_devices
    ON chosen_devices.device_id = keyed_results.device_id AND place > last_place
WHERE is_counted;
