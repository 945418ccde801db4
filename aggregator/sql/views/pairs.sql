-- One row for each device and case of two runs, as in: FROM pairs('<run_id>', '<run_id>').
CREATE MACRO pairs(before_run, after_run) AS TABLE
WITH sides AS NOT MATERIALIZED (
    SELECT
        run_id, node, device_id, sku, case_id, impl, unit_of(op, dtype) AS unit, status, reason,
        rate, least_limit_of(op) AS least_limit,
        comparison_key_of(sku, case_id, impl, kernel_id, source, method_version) AS comparison_key,
        driver_version, library_version, compiler_version, vbios, power_limit_w, temperature_c
    FROM with_rate('results')
),
paired AS MATERIALIZED (
    SELECT
        coalesce(b.node, a.node) AS node, device_id, coalesce(a.sku, b.sku) AS sku, case_id, impl,
        a.status AS before_status, b.status AS after_status, b.reason,
        a.rate AS before_rate, b.rate AS after_rate, coalesce(a.unit, b.unit) AS unit,
        b.comparison_key, b.least_limit, b.temperature_c - a.temperature_c AS warmth,
        if(a.comparison_key = b.comparison_key, b.rate / nullif(a.rate, 0) - 1, NULL) AS change,
        nullif(concat_ws(
            '; ',
            version_clue('driver', b.driver_version, a.driver_version, 'was').words,
            version_clue('library', b.library_version, a.library_version, 'was').words,
            version_clue('compiler', b.compiler_version, a.compiler_version, 'was').words,
            version_clue('vbios', b.vbios, a.vbios, 'was').words,
            version_clue('power limit', b.power_limit_w, a.power_limit_w, 'was').words
        ), '') AS changed
    FROM (FROM sides WHERE run_id = before_run) AS a
    FULL JOIN (FROM sides WHERE run_id = after_run) AS b USING (device_id, case_id, impl)
),
-- The noise of a small group comes from its past, as for `findings`.
pasts AS (
    SELECT comparison_key, list(ln(rate) ORDER BY run_id)[:noise_results()] AS logs
    FROM sides
    WHERE rate > 0 AND run_id <= before_run AND comparison_key IN (
        SELECT comparison_key FROM paired GROUP BY comparison_key
        HAVING count(change) BETWEEN 1 AND 19
    )
    GROUP BY device_id, comparison_key
),
past_limits AS (
    SELECT
        comparison_key,
        history_limit(sqrt(2) * median(noise_of(logs)), sum(len(logs) - 1)) AS past_limit
    FROM pasts GROUP BY comparison_key HAVING sum(len(logs) - 1) >= fewest_noise_steps()
),
rooms AS (
    SELECT hash(node, sku) AS room, room_excuse(median(warmth), -median(change)) AS excuse
    FROM paired GROUP BY room
),
excused AS NOT MATERIALIZED (
    SELECT paired.*, -change - coalesce(excuse, 0) AS loss
    FROM paired LEFT JOIN rooms ON room = hash(node, sku)
),
groups AS (
    SELECT
        comparison_key, count(loss) AS devices, -quantile_disc(-loss, 0.5) AS middle_loss,
        -- Noise raises some rates as it lowers others. So falls alone never widen the limit.
        least(robust_deviation(change), greatest(0, quantile_cont(change, 0.95) / 1.645))
            AS scatter,
        if(devices >= 5, slowdown_limit(scatter, 5, 0.02), unknown_noise_limit()) AS scatter_limit
    FROM excused
    GROUP BY comparison_key
),
limited AS (
    SELECT
        excused.*, middle_loss,
        greatest(coalesce(past_limit, scatter_limit), least_limit) AS slow_limit,
        devices >= fewest_like_devices() AND middle_loss > shared_limit(slow_limit) AS has_moved
    FROM excused
    LEFT JOIN groups USING (comparison_key)
    LEFT JOIN past_limits USING (comparison_key)
)
SELECT
    node, device_id, sku, case_id, impl,
    CASE
        WHEN before_status IS NULL THEN 'new'
        WHEN after_status = 'lost' THEN 'gone'
        WHEN after_status IS NULL AND device_id NOT IN (
            SELECT device_id FROM paired WHERE after_status IS NOT NULL
        ) THEN 'gone'
        WHEN after_status IS NULL OR is_missing(after_status) THEN 'unmeasured'
        WHEN before_status <> after_status AND is_failed(after_status) THEN 'failed'
        WHEN before_status = 'ok' AND after_status = 'unsupported' THEN 'failed'
        WHEN after_status <> 'ok' THEN 'same'
        WHEN is_failed(before_status) THEN 'recovered'
        WHEN before_status <> 'ok' THEN 'new'
        WHEN change IS NULL THEN 'incomparable'
        WHEN loss > slow_limit OR has_moved AND loss > member_share() * middle_loss THEN 'slower'
        WHEN change > slow_limit THEN 'faster'
        ELSE 'same'
    END AS verdict,
    before_status, after_status, reason, before_rate, after_rate, unit,
    100 * change AS change_pct,
    changed
FROM limited;
