-- One row for each device of `health_history` that has passed the memory test with no repair
-- pending. That clears the events of earlier runs. It leaves those of its own run, or a nightly
-- suite would hide each event before anyone saw it.
CREATE VIEW memory_passes AS
SELECT device_id, max(turn) AS passed_turn
FROM health_history
WHERE has_passed_memory_test AND remap_pending IS NOT true
    AND coalesce(recovery_action, 'none') = 'none'
GROUP BY device_id;
