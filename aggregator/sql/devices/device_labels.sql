-- One row for each device: its node's labels, as in its latest result.
CREATE TABLE device_labels AS
SELECT device_id, labels FROM results_at('last_seen');
