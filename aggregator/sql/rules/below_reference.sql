-- One row for each series that is far under its reference rate, or under a tenth of its peak.
-- Skipped if `low_series` is empty.
CREATE VIEW below_reference AS
WITH held AS (
    SELECT
        status.*, symptoms_of(present) AS present,
        device_id, case_id, impl, run_id, measured_at, first_at,
        is_large AND (is_aligned OR impl = 'fleetbench')
            AND status.pct_of_peak < least_pct_of_peak() AS is_far_under_peak,
        if(is_far_under_peak, 100 * status.rate / status.pct_of_peak, reference_rate) AS expected,
        expected * if(is_far_under_peak, least_pct_of_peak() / 100, 1 - reference_limit)
            AS threshold
    FROM low_series AS status JOIN last_rows AS present USING (stats_key)
    WHERE status.rate < threshold
),
own_kernels AS (
    SELECT device, case_id, max(rate) AS own_rate FROM latest
    WHERE impl = 'fleetbench' AND device IN (SELECT device FROM held)
    GROUP BY ALL
),
explained AS (
    SELECT
        held.*, since,
        was_measured_again OR coalesce(previous_rate < threshold, false) AS is_repeated,
        impl <> 'fleetbench' AND own_rate > 2 * rate AS is_library_alone,
        list_filter([
            clue(is_library_alone, 'library', format(
                '{} has 1/{:.0f} of the rate of our own kernel on this card', impl, own_rate / rate
            )),
            clue(
                is_capped(present.power_limit_w, power_w), 'power_limit',
                'lower power limit: ' || figures(present.power_limit_w, power_w, 'W', 'reference')
            )
        ], lambda found: found IS NOT NULL)
            || clues_to(present, 0, no_conditions(), no_conditions(), '', false)
            AS found_clues
    FROM held
    LEFT JOIN own_kernels USING (device, case_id)
    LEFT JOIN slow_spells USING (stats_key)
)
SELECT
    'reference' AS kind, if(is_far_under_peak OR is_binding, 'fail', 'warn') AS severity,
    device_id, comparison_key, run_id, measured_at, coalesce(since, first_at) AS since,
    cause_code_of(found_clues) AS cause_code,
    concat_ws(
        '; ', nullif(cause_of(found_clues), 'unexplained'),
        CASE
            WHEN is_far_under_peak THEN 'under a tenth of its peak'
            ELSE 'under the reference: ' || reference_source
        END
    ) AS cause,
    if(
        severity = 'warn' AND cause_code = 'unexplained', 'none',
        action_for(cause_code, is_repeated OR is_library_alone IS true)
    ) AS action,
    rate AS observed, expected, threshold, 1 AS samples
FROM explained;
