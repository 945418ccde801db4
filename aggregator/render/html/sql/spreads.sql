-- One row for each SKU and case: a histogram of the latest rates, and the furthest outliers. Rates
-- that lie more than `$widest` percent from the median share the bin at that end.
WITH rates AS (
    SELECT hash(sku, case_id, impl) AS spread, device_id, rate FROM shown_latest
    WHERE rate > 0 AND NOT is_link(op)
),
centres AS (
    SELECT
        spread, count(*) AS devices, median(rate) AS median,
        100 * (min(rate) / median - 1) AS low_pct,
        quantile_cont(rate, [0.25, 0.75]) AS quartiles,
        -- Tukey's far fences, and at least 2%.
        greatest(2, 350 * (quartiles[2] - quartiles[1]) / median) AS fence_pct,
        least(2 * $widest, 100 * (max(rate) - min(rate)) / median) AS range_pct,
        greatest(0.1, range_pct / 80) AS bin_pct
    FROM rates GROUP BY spread HAVING devices > 1
),
placed AS (
    SELECT spread, device_id, 100 * (rate / median - 1) AS pct, bin_pct, fence_pct
    FROM rates JOIN centres USING (spread)
),
histograms AS (
    SELECT spread, list([bin, devices] ORDER BY bin) AS bins
    FROM (
        SELECT
            spread,
            trunc(sign(pct) * least(abs(pct) / bin_pct + 0.5, $widest / bin_pct))::BIGINT AS bin,
            count(*) AS devices
        FROM placed GROUP BY ALL
    )
    GROUP BY spread
),
flags AS (
    SELECT DISTINCT hash(sku, case_id, impl) AS spread, device_id, true AS flagged
    FROM shown_findings WHERE severity = 'fail' AND change_pct IS NOT NULL AND kind <> 'fleet'
),
furthest AS (
    SELECT spread, device_id, pct, coalesce(flagged, false) AS flagged
    FROM placed LEFT JOIN flags USING (spread, device_id)
    WHERE flagged OR abs(pct) > fence_pct
    QUALIFY row_number() OVER (PARTITION BY spread ORDER BY abs(pct) DESC, device_id) <= $most
),
outliers AS (
    SELECT spread, list(
        {pct: printf('%.1f', pct)::DOUBLE, flagged: flagged, id: device_id} ORDER BY flagged, pct DESC
    ) AS outliers
    FROM furthest
    GROUP BY spread
),
names AS (
    SELECT hash(sku, case_id, impl) AS spread, case_number FROM page_cases
)
SELECT
    case_number, devices, as_printed(median) AS median, low_pct, bin_pct, bins,
    coalesce(outliers, []) AS outliers
FROM centres
JOIN names USING (spread)
JOIN histograms USING (spread)
LEFT JOIN outliers USING (spread)
ORDER BY case_number
