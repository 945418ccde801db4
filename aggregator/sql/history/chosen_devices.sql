-- One row for each device of the chosen runs, with the last of those that it was in. It is empty
-- unless a report asks about certain runs.
CREATE TABLE chosen_devices AS
SELECT device_id, max(place) AS last_place
FROM results JOIN (FROM run_order WHERE is_chosen) USING (run_id)
GROUP BY device_id;
