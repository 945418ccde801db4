-- One row for each series that has a rate: what its earlier results say. `levels` is the next step.
CREATE TABLE series_pasts AS
WITH marked AS (
    SELECT
        *,
        age > 0 AND number <= level_results() AND number < coalesce(fallen_from, number + 1)
            AS sets_level,
        -- The step of a fall that like devices shared is no noise.
        if(age > 0 AND number <= noise_results() AND coalesce(step < fall / 2, true), step, NULL)
            AS early_step,
        age < recent_results() AS is_recent
    FROM readings LEFT JOIN early_falls USING (series_id) LEFT JOIN accepted_rates USING (series_id)
    WHERE rate > 0
),
gathered AS (
    SELECT
        series_id,
        count(*) - 1 AS earlier_results,
        min(place) AS first_place,
        min(measured_at) FILTER (number = 1) AS first_at,
        max(rate) FILTER (age = 1) AS previous_rate,
        list(rate) FILTER (sets_level) AS first_rates,
        avg(temperature_c) FILTER (sets_level) AS level_temperature_c,
        count(early_step) AS steps,
        noise_of(early_step) AS early_noise,
        -- The second largest of the four steps between its first five results.
        (min(early_step, 3) FILTER (number <= level_results()))[3] AS first_noise,
        min(rate) FILTER (is_recent) AS lowest_recent_rate,
        max(rate) FILTER (is_recent) AS highest_recent_rate,
        bool_or(was_measured_again) FILTER (is_recent) AS has_looked_slow,
        -- The best rate that eight results have reached, since the series was last accepted.
        (max(rate, lasting_results()) FILTER (place >= coalesce(accepted_place, 0)))
            [lasting_results()] AS lasting_best
    FROM marked
    GROUP BY series_id
)
SELECT
    * EXCLUDE (first_rates, early_noise, first_noise),
    middle_of([rate FOR rate IN first_rates IF rate > collapse_share() * list_max(first_rates)])
        AS first_level,
    -- A card that began steadily and then turned erratic has a fault, and not more noise.
    least(early_noise, most_noise_growth() * first_noise) AS own_noise
FROM gathered;
