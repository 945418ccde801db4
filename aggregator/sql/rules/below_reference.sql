-- One row for each series that is far under its reference rate, or under a tenth of its card's
-- peak.
CREATE TABLE below_reference AS
WITH sound_libraries AS (
    SELECT DISTINCT device_id FROM speed_checks JOIN workloads USING (comparison_key)
    WHERE impl <> 'fleetbench' AND is_product AND rate >= reference_threshold
),
low AS (
    SELECT
        speed_checks.*, case_id, impl,
        is_far_under_peak OR is_far_under_reference AS is_far_under,
        if(is_far_under_peak, peak_rate, reference_rate) AS expected,
        CASE
            WHEN is_far_under_peak THEN peak_rate * least_pct_of_peak() / 100
            WHEN is_far_under_reference AND NOT is_reference_binding THEN half_reference
            ELSE reference_threshold
        END AS threshold
    FROM speed_checks
    JOIN workloads USING (comparison_key)
    LEFT JOIN (FROM capped_devices WHERE is_shared) AS cap USING (device_id)
    -- `power_caps` warns of a shared cap, so a rate that the cap explains is not named again.
    WHERE (is_far_under_peak OR is_under_reference
            AND rate < reference_threshold * least(1, cap.power_limit_w / reference_power_w))
        -- If the library is up to speed on this card, it is our kernel that is slow there.
        AND (is_far_under OR is_reference_binding OR impl <> 'fleetbench' OR NOT is_product
            OR device_id NOT IN (FROM sound_libraries))
),
-- A reference says little of the cause, so the series' own past or its peers speak first.
best_clues AS (
    SELECT DISTINCT ON (series_id) series_id, cause_code, cause FROM clues
    WHERE cause_code <> 'unexplained'
    ORDER BY list_position(['was', 'peers', 'reference'], against)
),
our_kernels AS (
    SELECT device_id, case_id, max(rate) AS our_rate FROM last_results
    WHERE is_current AND impl = 'fleetbench' AND device_id IN (SELECT device_id FROM low)
    GROUP BY device_id, case_id
),
chance_dips AS (
    SELECT device_id, comparison_key, true AS is_chance
    FROM (FROM slower_than_before UNION ALL BY NAME FROM slower_than_peers)
    GROUP BY ALL HAVING bool_and(severity = 'warn')
),
explained AS (
    SELECT
        low.*, is_chance, coalesce(since, first_at) AS since,
        coalesce(impl <> 'fleetbench' AND our_rate > 2 * rate, false) AS is_library_alone,
        if(is_library_alone, 'library', coalesce(cause_code, 'unexplained')) AS cause_code,
        if(
            is_library_alone,
            format(
                '{} has 1/{:.0f} of the rate of our own kernel on this card', impl, our_rate / rate
            ),
            cause
        ) AS clue
    FROM low
    JOIN series_pasts USING (series_id)
    LEFT JOIN best_clues USING (series_id)
    LEFT JOIN our_kernels USING (device_id, case_id)
    LEFT JOIN chance_dips USING (device_id, comparison_key)
    LEFT JOIN slow_streaks USING (series_id)
)
SELECT
    'reference' AS kind,
    if(is_far_under OR is_reference_binding AND is_chance IS NULL, 'fail', 'warn') AS severity,
    if(
        severity = 'warn' AND cause_code = 'unexplained', 'none',
        action_for(
            cause_code,
            was_measured_again OR is_library_alone OR coalesce(previous_rate < threshold, false)
        )
    ) AS action,
    cause_code,
    concat_ws('; ', clue, if(
        is_far_under_peak, 'under a tenth of its peak', 'under the reference: ' || reference_source
    )) AS cause,
    device_id, comparison_key, run_id, measured_at, since,
    rate AS observed, expected, threshold, 1 AS samples
FROM explained;
