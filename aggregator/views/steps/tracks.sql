-- For each device, case and implementation: its latest row, and its latest that was ok or wrong.
CREATE VIEW tracks AS
SELECT
    track,
    arg_max(hash(series, last_moment), last_moment) AS latest_row,
    arg_max(hash(series, last_moment), last_moment) FILTER (is_ok OR is_wrong) AS judged_row,
    min(first_moment) FILTER (is_ok) AS first_verified
FROM tallies
GROUP BY track;
