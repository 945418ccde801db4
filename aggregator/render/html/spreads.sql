-- For each SKU and case, a histogram of the latest rates and the furthest outliers.
WITH rates AS (
    SELECT hash(sku, case_id, impl) AS spread, device_id, rate FROM shown_latest WHERE rate > 0
),
centres AS (
    SELECT
        spread, count(*) AS devices, median(rate) AS median,
        100 * (min(rate) / median - 1) AS low_pct,
        quantile_cont(rate, [0.25, 0.75]) AS quartiles,
        -- Tukey's far fences, and at least 2%.
        greatest(2, 350 * (quartiles[2] - quartiles[1]) / median) AS fence_pct,
        100 * (least(max(rate), 2 * median) - min(rate)) / median AS range_pct,
        greatest(0.1, range_pct / 80) AS bin_pct
    FROM rates GROUP BY spread
),
placed AS (
    SELECT spread, device_id, 100 * (rate / median - 1) AS pct, bin_pct, fence_pct
    FROM rates JOIN centres USING (spread)
),
histograms AS (
    SELECT spread, list([bin, devices] ORDER BY bin) AS bins
    FROM (
        SELECT spread, round(least(pct, 100) / bin_pct)::BIGINT AS bin, count(*) AS devices
        FROM placed GROUP BY ALL
    )
    GROUP BY spread
),
flags AS (
    SELECT DISTINCT hash(sku, case_id, impl) AS spread, device_id, true AS flagged
    FROM shown_findings WHERE severity = 'fail' AND kind IN ('history', 'peer', 'reference')
),
furthest AS (
    SELECT spread, device_id, pct, coalesce(flagged, false) AS flagged
    FROM placed LEFT JOIN flags USING (spread, device_id)
    WHERE flagged OR abs(pct) > fence_pct
    QUALIFY row_number() OVER (PARTITION BY spread ORDER BY abs(pct) DESC, device_id) <= $most
),
outliers AS (
    SELECT spread, list(
        {pct: round(pct, 2), flagged: flagged, node: node, id: device_id} ORDER BY flagged, pct DESC
    ) AS outliers
    FROM furthest JOIN device_status USING (device_id)
    GROUP BY spread
),
names AS (
    SELECT DISTINCT hash(sku, case_id, impl) AS spread, sku, case_id, impl, unit FROM shown_coverage
)
SELECT
    sku, case_id, impl, unit, devices, median, low_pct, bin_pct, bins,
    coalesce(outliers, []) AS outliers
FROM centres
JOIN names USING (spread)
JOIN histograms USING (spread)
LEFT JOIN outliers USING (spread)
-- Rates of arithmetic come first.
ORDER BY sku, unit NOT LIKE '%OP/s', case_id, impl <> 'fleetbench', impl
