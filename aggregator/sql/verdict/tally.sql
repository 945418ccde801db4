-- One row for each SKU, case and implementation within each `scope` of `some_results`: how many
-- devices had which outcome, and their rates.
CREATE MACRO tally(some_results) AS TABLE
SELECT
    scope, sku, case_id, impl, op, dtype, out_dtype, pipe,
    count(*) AS expected,
    count(*) FILTER (status_of(op, status) = 'ok') AS verified,
    count(*) FILTER (status = 'unsupported') AS unsupported,
    count(*) FILTER (is_failed(status)) AS failed,
    count(*) FILTER (is_missing(status)) AS missing,
    median(rate) AS median,
    min(rate) AS min,
    max(rate) AS max,
    unit_of(op, dtype) AS unit,
    median(pct_of_peak) AS pct_of_peak,
    count(*) FILTER (status_of(op, status) = 'read') AS read
FROM query_table(some_results)
GROUP BY scope, sku, case_id, impl, op, dtype, out_dtype, pipe;
