-- What the views share.

-- Nothing was learnt about the device.
CREATE MACRO is_missing(status) AS status IN ('busy', 'lost', 'pending');

-- By exclusion, so that a status from a later version is never taken for a pass.
CREATE MACRO is_failed(status) AS status NOT IN ('ok', 'unsupported') AND NOT is_missing(status);

-- Counts and rates by SKU, case and implementation, within each value of the rows' `scope` column.
CREATE MACRO tally(scoped_rows) AS TABLE
SELECT
    scope, sku, case_id, impl, op, dtype, out_dtype, pipe,
    count(*) AS expected,
    count(*) FILTER (status = 'ok') AS verified,
    count(*) FILTER (status = 'unsupported') AS unsupported,
    count(*) FILTER (is_failed(status)) AS failed,
    count(*) FILTER (is_missing(status)) AS missing,
    median(coalesce(tflops, gb_per_s)) AS median,
    min(coalesce(tflops, gb_per_s)) AS min,
    max(coalesce(tflops, gb_per_s)) AS max,
    CASE WHEN op = 'adam' THEN 'GB/s' WHEN dtype LIKE 'int%' THEN 'TOP/s' ELSE 'TFLOP/s' END AS unit,
    median(pct_of_peak) AS pct_of_peak
FROM query_table(scoped_rows)
GROUP BY scope, sku, case_id, impl, op, dtype, out_dtype, pipe;
