-- One row for each series that keeps dropping under its level, and coming back.
-- Skipped if `recent_losses` is empty.
CREATE VIEW slow_at_times AS
WITH tops AS (
    SELECT
        *,
        -- If slow nights set its level, its better nights show what it can do.
        if(len(losses) > 2 * intermittent_results(), list_sort(losses[2:])[recovery_results()], 0)
            AS good_loss
    FROM recent_losses WHERE len(losses) >= intermittent_results() AND slow_limit IS NOT NULL
),
marked AS (
    SELECT
        *,
        slow_limit + if(good_loss < -lasting_gain(), good_loss, 0) AS bad_loss,
        -- A result that the run measured again looked slow at first.
        [
            pair[1] > bad_loss OR was_measured_again(pair[2])
            FOR pair IN list_zip(losses, last_readings)
        ] AS are_bad
    FROM tops
),
counted_up AS (
    SELECT
        *,
        len([each FOR each IN are_bad IF each]) AS bad_results,
        len(regexp_extract_all(array_to_string(are_bad, ''), '(true)+')) AS spells
    FROM marked
    WHERE list_contains(are_bad[:recovery_results()], true)
)
SELECT
    'intermittent' AS kind, 'fail' AS severity, 'inspect' AS action, 'unexplained' AS cause_code,
    format('slow in {} of its last {} results', bad_results, len(losses)) AS cause,
    device_id, comparison_key, run_id, measured_at,
    rate_in(list_min([unplaced(each) FOR each IN last_readings])) AS observed,
    level * (1 - bad_loss + slow_limit) AS expected, level * (1 - bad_loss) AS threshold,
    len(losses) AS samples
FROM counted_up JOIN last_rows USING (stats_key)
WHERE bad_results >= intermittent_results() AND spells > 1
    -- A loss that lasts is a `history` finding, even if it is under the limit on some nights.
    AND spell < recovery_results()
    -- One that its cohort shares is a `fleet` finding, even if warmth excused one of its nights.
    AND stats_key NOT IN (SELECT stats_key FROM history_status WHERE shift IS NOT NULL);
