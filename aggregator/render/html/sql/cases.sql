-- One row for each SKU, case and implementation, numbered from 0. A SKU's first case is its main
-- one: a large, plain product that most of its devices have a rate for.
WITH tallied AS (
    SELECT
        latest.sku, latest.case_id, latest.impl, min(latest.op) AS op, min(unit) AS unit,
        min(latest.pipe) AS pipe, count(rate) AS rates,
        bool_or(is_large AND case_name IS NULL AND NOT is_audited) AS is_usual
    FROM shown_latest AS latest JOIN workloads USING (comparison_key)
    GROUP BY ALL
),
marked AS (
    SELECT *, 2 * rates > max(rates) OVER (PARTITION BY sku) AS is_common FROM tallied
)
SELECT
    row_number() OVER (
        ORDER BY sku, NOT is_common, unit NOT LIKE '%OP/s', NOT is_usual, pipe, naturally(case_id),
            case_id, impl <> 'fleetbench', impl
    ) - 1 AS case_number,
    sku, case_id, impl, op, unit
FROM marked
