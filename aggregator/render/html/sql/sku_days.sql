-- One row for each SKU: the median rate of its main case on each day since `$begin`.
WITH main_cases AS (
    SELECT DISTINCT ON (sku) * FROM page_cases
    WHERE unit IS NOT NULL AND NOT is_link(op) ORDER BY case_number
),
days AS (
    SELECT case_number, trusted_at::DATE AS day, median(rate) AS rate, count(*) AS results
    FROM counted JOIN main_cases USING (sku, case_id, impl)
    ANTI JOIN hidden_devices USING (device_id)
    WHERE rate > 0 AND trusted_at > $begin::TIMESTAMPTZ
    GROUP BY case_number, day
    -- A day on which only a few suspects were retested says nothing of the SKU.
    QUALIFY 2 * results >= median(results) OVER (PARTITION BY case_number)
)
SELECT
    case_number,
    list(epoch(day)::BIGINT // 60 ORDER BY day) AS minutes,
    list(as_printed(rate) ORDER BY day) AS rates,
    100 * (arg_max(rate, day) / arg_min(rate, day) - 1) AS change_pct
FROM days GROUP BY case_number
