-- One row for each current series: whether it is slower than before, alone or with others.
CREATE VIEW history_status AS
WITH judged AS (
    SELECT
        losses.*, cases, slow_cases, is_slow_overall, member_limit,
        if(loss > member_limit, shift, NULL) AS shift,
        spell IS NOT NULL AS is_in_spell,
        CASE
            WHEN spell IS NULL THEN NULL
            WHEN worst_loss > slow_limit THEN slow_limit
            WHEN is_slow_overall THEN summed_limit(slow_limit)
            WHEN earlier >= summed_nights() + fewest_earlier_results()
                AND middle_loss > summed_limit(slow_limit) THEN summed_limit(slow_limit)
        END AS crossed_limit,
        spell > 1 OR was_measured_again OR crossed_limit < slow_limit AND NOT is_slow_overall
            AS is_confirmed
    FROM losses
    LEFT JOIN cohort_shifts USING (cohort)
    LEFT JOIN run_losses USING (device_run)
    LEFT JOIN (
        SELECT
            stats_key, spell, list_max(losses[:spell]) AS worst_loss,
            if(len(losses) >= summed_nights(), middle_of(losses[:summed_nights()]), NULL)
                AS middle_loss
        FROM recent_losses WHERE spell > 0
    ) USING (stats_key)
)
SELECT
    stats_key, series, device, device_run, comparison_key, peer_group, old_stats_key,
    rate, previous_rate, was_measured_again, power_limit_w, pct_of_peak,
    level, earlier, samples, noise, least_limit, slow_limit,
    accepted_place, excused_rate, is_kernel_suspect,
    bare_loss, excuse, loss, cases, slow_cases, is_slow_overall, is_in_spell, crossed_limit,
    is_confirmed, member_limit, shift,
    -- Where a whole cohort slowed, only what a device lost beyond the others is its own.
    if(
        slow_limit IS NULL, NULL,
        crossed_limit IS NOT NULL AND coalesce(bare_loss - shift > slow_limit, true)
    ) AS is_slow,
    -- What a warm room or a whole cohort lost is not held against the device among its peers.
    1 - coalesce(shift, excuse, 0) AS allowed_share
FROM judged;
