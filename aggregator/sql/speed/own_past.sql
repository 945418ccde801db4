-- One row for each current series: whether it is slower than before. `speed_checks` is the next
-- step.
-- With a limit of 2%, losses of 3%, 1.5% and 1.2% in a row are a streak of three, and still slow.
CREATE TABLE own_past AS
-- A slow streak is the latest results that all lost more than half the limit. One result beyond the
-- limit makes the series slow until its streak ends.
WITH streak_lengths AS (
    SELECT
        series_id,
        coalesce(min(age) FILTER (loss <= recovery_share() * slow_limit), count(*)) AS streak,
        if(
            count(*) >= combined_results(),
            quantile_disc(loss, 0.5) FILTER (age < combined_results()), NULL
        ) AS middle_loss
    FROM recent_losses
    GROUP BY series_id
),
streaks AS (
    SELECT
        series_id, streak, middle_loss,
        count(*) FILTER (loss > slow_limit) AS beyond_limit,
        count(*) FILTER (loss > combined_share() * slow_limit) AS beyond_combined_limit
    FROM recent_losses JOIN streak_lengths USING (series_id)
    WHERE age < streak
    GROUP BY series_id, streak, middle_loss
)
SELECT
    slowdowns.* EXCLUDE (room, warmer_c, is_too_hot, software, is_carried),
    coalesce(streak, 0) AS streak,
    earlier_results >= combined_results() + fewest_earlier_results()
        AND middle_loss > combined_share() * slow_limit AS is_slow_in_most_results,
    -- The limit that it has crossed, if any.
    CASE
        WHEN beyond_limit > 0 THEN slow_limit
        WHEN streak > 0 AND (is_slow_in_most_cases OR is_slow_in_most_results)
            THEN combined_share() * slow_limit
    END AS crossed_limit,
    -- Only a result that was itself slow confirms another.
    coalesce(
        if(beyond_limit > 0, beyond_limit, beyond_combined_limit) > 1 OR is_slow_in_most_results,
        false
    ) AS is_repeated,
    -- Where its cohort slowed, only what a device lost beyond the others is its own. NULL means
    -- that it has too little past.
    if(
        slow_limit IS NULL, NULL,
        crossed_limit IS NOT NULL AND coalesce(whole_loss - shared_loss > slow_limit, true)
    ) AS is_slower_than_before,
    -- What a warm room or a whole cohort lost is not held against the device among its peers. After
    -- a shared loss of 4%, it need reach only 0.96 of what they would.
    1 - coalesce(shared_loss, heat_allowance, 0) AS fair_share
FROM slowdowns LEFT JOIN streaks USING (series_id);
