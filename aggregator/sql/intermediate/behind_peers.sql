-- One row for each series that is under the threshold of its peers, and is not excused.
CREATE VIEW behind_peers AS
SELECT
    *,
    was_measured_again OR coalesce(previous_rate < peer_threshold, false) AS is_repeated,
    count(*) OVER (PARTITION BY device_run) AS cases_behind
FROM series_status
WHERE is_slow_for_its_peers;
