-- What each judged series was found to be. NULL means too little data.
CREATE VIEW verdicts AS
SELECT
    series, device, track, judged.cohort, judged_row, results, first_moment, has_restarted,
    coalesce(level, mean_rate) AS own_rate,
    peers.peer_rate, peers, shift,
    CASE
        -- Within a cohort that moved, only what it lost beyond the others is the device's own.
        WHEN histories.is_slow AND (shift IS NULL OR change - shift < -slow_limit) THEN true
        WHEN results > 5 THEN false
    END AS is_slow_for_itself,
    peers.is_slow AS is_slow_for_its_peers
FROM judged
LEFT JOIN histories USING (series)
LEFT JOIN peers USING (series)
LEFT JOIN moves ON moves.cohort = judged.cohort;
