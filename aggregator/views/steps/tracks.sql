-- For each device, case and implementation: its latest row, and its latest that was ok or wrong.
CREATE VIEW tracks AS
SELECT
    track,
    arg_max(hash(series, last_run), last_at) AS latest_row,
    arg_max(hash(series, last_run), last_at) FILTER (outcome <> 'other') AS judged_row,
    min(first_at) FILTER (outcome = 'ok') AS first_verified_at
FROM tallies
GROUP BY track;
