-- One row for each of the 14 latest results of a series that has lately strayed from its level:
-- what that result lost. A series that has stayed near its level has no rows, as no rule would use
-- them.
CREATE TABLE recent_losses AS
WITH unsteady AS (
    SELECT series_id, level, slow_limit, loss, heat_allowance, level_temperature_c, judged_from
    FROM slowdowns JOIN series_pasts USING (series_id)
    WHERE has_looked_slow
        OR lowest_recent_rate < level * (1 - recovery_share() * slow_limit)
        OR highest_recent_rate > level * (1 + lasting_gain() - largest_heat_allowance())
)
SELECT
    series_id, age, rate, was_measured_again, slow_limit,
    -- For an earlier result, only the card's own temperature is at hand. That jitters more than its
    -- node's, so 1.5 degrees are taken off.
    if(
        age = 0, unsteady.loss,
        1 - rate / level - greatest(
            heat_allowance, heat_allowance_for(temperature_c - level_temperature_c - 1.5)
        )
    ) AS loss
FROM readings JOIN unsteady USING (series_id)
WHERE age < recent_results() AND (place >= judged_from OR age = 0) AND slow_limit IS NOT NULL;
