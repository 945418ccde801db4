-- One row for each series that has a rate: what its earlier results say.
CREATE TABLE series_pasts AS
WITH gathered AS (
    SELECT
        series_id,
        count(*) - 1 AS earlier_results,
        min(place) AS first_place,
        min(measured_at) FILTER (number = 1) AS first_at,
        max(rate) FILTER (age = 1) AS previous_rate,
        list(rate) FILTER (age > 0 AND number <= level_results()) AS first_rates,
        avg(temperature_c) FILTER (age > 0 AND number <= level_results()) AS level_temperature_c,
        noise_of(if(age > 0 AND number <= noise_results(), step, NULL)) AS own_noise,
        count(step) FILTER (age > 0 AND number <= noise_results()) AS steps,
        min(rate) FILTER (age < recent_results()) AS lowest_recent_rate,
        max(rate) FILTER (age < recent_results()) AS highest_recent_rate,
        bool_or(was_measured_again) FILTER (age < recent_results()) AS has_looked_slow,
        -- The best rate that eight results have reached, since the series was last accepted.
        (max(rate, lasting_results()) FILTER (place >= coalesce(accepted_place, 0)))
            [lasting_results()] AS lasting_best
    FROM readings LEFT JOIN accepted_rates USING (series_id)
    WHERE rate > 0
    GROUP BY series_id
)
SELECT
    * EXCLUDE (first_rates),
    middle_of([rate FOR rate IN first_rates IF rate > collapse_share() * list_max(first_rates)])
        AS first_level
FROM gathered;
