-- One row for each row of `rates`, which has the columns of `baselines`: how far its rate lies
-- under its level, and whether its node, its cohort or its device's other cases lost speed too.
-- It is a macro so that `slowdowns` and `compare` judge by the very same steps.
CREATE MACRO slowdowns_in(rates) AS TABLE
-- A warm room warms and slows a whole node. A card that alone is warm or slow gets no allowance,
-- and the allowance is never more than the node's middle result lost.
WITH rooms AS (
    SELECT
        comparison_key, room,
        greatest(0, quantile_disc(1 - rate / level, 0.5)) AS room_loss,
        least(heat_allowance_for(median(warmer_c)), room_loss) AS room_allowance
    FROM query_table(rates)
    GROUP BY comparison_key, room
),
losses AS MATERIALIZED (
    SELECT
        series_id, comparison_key, device_id, place, software, slow_limit, least_limit,
        1 - rate / level AS whole_loss,
        if(is_too_hot, 0, room_allowance) AS heat_allowance,
        whole_loss - heat_allowance AS loss
    FROM query_table(rates) JOIN rooms USING (comparison_key, room)
),
-- A cohort is like devices with the same driver, library and compiler.
cohorts AS (
    SELECT
        comparison_key, software,
        -quantile_disc(-loss, 0.5) AS middle_loss,  -- what at least half of them lost
        coalesce(
            cohort_share() * max(slow_limit),
            greatest(
                cohort_share() * greatest(assumed_limit(), max(least_limit)),
                agreement_limit(stddev_samp(loss), count(loss))
            )
        ) AS cohort_limit,
        least(member_share() * middle_loss, cohort_limit / cohort_share()) AS member_limit
    FROM losses WHERE loss IS NOT NULL
    GROUP BY comparison_key, software
),
slow_cohorts AS (
    SELECT comparison_key, software, member_limit, median(whole_loss) AS shared_loss
    FROM losses JOIN cohorts USING (comparison_key, software)
    WHERE middle_loss > cohort_limit AND loss > member_limit
    GROUP BY comparison_key, software, member_limit
    HAVING count(*) >= fewest_like_devices()
),
-- The cases that a device ran together. Those that it has run again since count towards chance too.
device_runs AS (
    SELECT
        device_id, place,
        sum(count(*)) OVER this_run_and_later AS cases,
        sum(count(*) FILTER (loss > slow_limit)) OVER this_run_and_later AS slow_cases,
        count(*) >= fewest_combined_cases() AND median(loss / slow_limit) > combined_share()
            AS is_slow_in_most_cases
    FROM losses WHERE slow_limit IS NOT NULL
    GROUP BY device_id, place
    WINDOW this_run_and_later AS (PARTITION BY device_id ORDER BY place DESC)
)
SELECT
    series_id, whole_loss, heat_allowance, loss, member_limit, cases, is_slow_in_most_cases,
    if(loss > member_limit, shared_loss, NULL) AS shared_loss,
    NOT is_slow_in_most_cases AND is_chance_dip(slow_cases, cases, loss) AS may_be_chance
FROM losses
LEFT JOIN slow_cohorts USING (comparison_key, software)
LEFT JOIN device_runs USING (device_id, place);
