-- One row for each test in two sets of runs: its latest result on each side, and what became of it.
-- The earlier rate stands as its level, and `slowdowns_in` judges the later one as for `findings`.
CREATE MACRO pairs_of(before_runs, after_runs) AS TABLE
WITH sides AS MATERIALIZED (
    SELECT DISTINCT ON (is_after, device_id, case_id, impl)
        list_contains(after_runs, run_id) AS is_after, place, series_id, comparison_key, node,
        pci_bus_id, device_id, sku, case_id, impl, op, dtype, status, reason, rate, temperature_c,
        driver_version, library_version, compiler_version, vbios, power_limit_w,
        coalesce(list_has_any(throttle_reasons, ['sw_thermal', 'hw_thermal']), false) AS is_too_hot
    FROM keyed_results WHERE run_id IN (SELECT unnest(before_runs || after_runs))
        AND NOT is_passive(op)
        -- A bad try may be a partner's fault. If it is not, `new_findings` has it.
        AND (NOT is_link(op) OR (run_id, case_id, device_id) IN (
            SELECT (run_id, case_id, unnest(members).device_id) FROM link_checks WHERE is_good
        ))
    -- A later run that could not measure a test does not hide the result before it.
    ORDER BY is_missing(status), place DESC
),
paired AS MATERIALIZED (
    SELECT
        coalesce(new.node, old.node) AS node, device_id, coalesce(old.sku, new.sku) AS sku,
        case_id, impl, old.status AS before_status, new.status AS after_status, new.reason,
        old.rate AS before_rate, new.rate AS after_rate,
        unit_of(coalesce(old.op, new.op), coalesce(old.dtype, new.dtype)) AS unit,
        if(old.series_id = new.series_id, new.rate / nullif(old.rate, 0) - 1, NULL) AS change,
        nullif(concat_ws(
            '; ',
            difference('driver', new.driver_version, old.driver_version, 'was'),
            difference('library', new.library_version, old.library_version, 'was'),
            difference('compiler', new.compiler_version, old.compiler_version, 'was'),
            difference('vbios', new.vbios, old.vbios, 'was'),
            difference('power limit', new.power_limit_w, old.power_limit_w, 'was')
        ), '') AS changed,
        new.series_id, new.comparison_key, new.place, old.place AS before_place, new.is_too_hot,
        new.temperature_c - old.temperature_c AS warmer_c,
        concat_ws(' ', new.driver_version, new.library_version, new.compiler_version) AS software,
        least_limit_of(new.op) AS least_limit, is_link(new.op) AS is_good_link,
        if(old.node <> new.node OR old.pci_bus_id <> new.pci_bus_id, move_allowance(new.op), 0)
            AS move_loss
    FROM (FROM sides WHERE NOT is_after) AS old
    FULL JOIN (FROM sides WHERE is_after) AS new USING (device_id, case_id, impl)
    -- Rounds and partners change from run to run.
    WHERE NOT is_link(coalesce(old.op, new.op)) OR old.status = new.status
),
own_noises AS (
    SELECT comparison_key, noise_of(step) AS own_noise, count(step) AS steps
    FROM readings JOIN paired USING (series_id)
    WHERE number <= noise_results() AND readings.place <= before_place
    GROUP BY comparison_key, series_id
),
-- Both rates are single results, so their difference is noisier than a rate against a level.
past_limits AS (
    SELECT comparison_key, history_limit(sqrt(2) * median(own_noise), sum(steps)) AS past_limit
    FROM own_noises GROUP BY comparison_key HAVING sum(steps) >= fewest_noise_steps()
),
-- With no past, the scatter of five or more devices shows the noise. Noise raises some rates as it
-- lowers others, so falls alone never widen the limit. The top 5% of normal noise lie 1.645
-- deviations out.
scatter_limits AS (
    SELECT comparison_key, slowdown_limit(
        least(robust_deviation(change), greatest(0, quantile_cont(change, 0.95) / 1.645)), 5, 0.02
    ) AS scatter_limit
    FROM paired GROUP BY comparison_key HAVING count(change) >= 5
),
comparable AS MATERIALIZED (
    SELECT
        series_id, comparison_key, device_id, place, software, warmer_c, is_too_hot, least_limit,
        coalesce(node, '') AS room,
        after_rate AS rate,
        before_rate * (1 - move_loss) AS level,
        greatest(coalesce(past_limit, scatter_limit, assumed_pair_limit()), least_limit)
            AS slow_limit
    FROM paired
    LEFT JOIN past_limits USING (comparison_key)
    LEFT JOIN scatter_limits USING (comparison_key)
    WHERE change IS NOT NULL AND NOT is_good_link
),
judged AS (
    SELECT
        series_id, slow_limit,
        loss > slow_limit OR shared_loss IS NOT NULL
            OR is_slow_in_most_cases AND loss > recovery_share() * slow_limit AS is_slower,
        may_be_chance AND shared_loss IS NULL AS may_be_chance
    FROM comparable JOIN slowdowns_in('comparable') USING (series_id)
)
SELECT
    node, device_id, sku, case_id, impl,
    CASE
        WHEN before_status IS NULL THEN 'new'
        WHEN after_status = 'lost' THEN 'gone'
        WHEN count(after_status) OVER (PARTITION BY device_id) = 0 THEN 'gone'
        WHEN after_status IS NULL OR is_missing(after_status) THEN 'unmeasured'
        WHEN before_status <> after_status AND is_failed(after_status) THEN 'failed'
        WHEN before_status = 'ok' AND after_status = 'unsupported' THEN 'failed'
        WHEN after_status <> 'ok' THEN 'same'
        WHEN is_failed(before_status) THEN 'recovered'
        WHEN before_status <> 'ok' THEN 'new'
        WHEN before_rate IS NULL AND after_rate IS NULL THEN 'same'
        WHEN change IS NULL THEN 'incomparable'
        WHEN is_good_link THEN 'same'
        WHEN is_slower THEN 'slower'
        WHEN change > slow_limit THEN 'faster'
        ELSE 'same'
    END AS verdict,
    before_status, after_status, reason, before_rate, after_rate, unit,
    100 * change AS change_pct,
    changed,
    CASE verdict
        WHEN 'failed' THEN true
        WHEN 'slower' THEN NOT may_be_chance
        -- A canary leaves the other nodes out on purpose. A node that lacks a GPU does not.
        WHEN 'gone' THEN node IS NOT NULL AND count(after_status) OVER (PARTITION BY node) > 0
            AND device_id IN (SELECT device_id FROM device_status WHERE state <> 'retired')
        ELSE false
    END AS is_regression
FROM paired LEFT JOIN judged USING (series_id);
