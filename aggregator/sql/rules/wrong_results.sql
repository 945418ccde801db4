-- One row for each device and case with a wrong result or an outvoted digest that nobody accepted.
-- Skipped if `wrong_rows` and `polls` are empty.
CREATE VIEW wrong_results AS
WITH bad AS (
    SELECT *, true AS is_wrong FROM wrong_rows
    UNION ALL BY NAME
    SELECT *, false AS is_wrong FROM outvoted
),
open AS MATERIALIZED (
    SELECT
        device_id, case_id, impl, any_value(arch) AS arch,
        arg_max(comparison_key, sort_key) AS comparison_key, arg_max(run_id, sort_key) AS run_id,
        arg_max(measured_at, sort_key) AS measured_at, arg_min(measured_at, sort_key) AS since,
        count(*) AS samples, count(*) FILTER (is_wrong) AS times,
        arg_max(reason, sort_key) AS reason, arg_max(ecc_errors, sort_key) AS ecc_errors
    FROM bad
    WHERE comparison_key NOT IN (SELECT comparison_key FROM kinds WHERE borrowed) AND NOT EXISTS (
        FROM accepted
        WHERE kind = 'corruption' AND sort_key <= until AND accepted.device_id = bad.device_id
            AND accepted.case_id = bad.case_id AND accepted.impl = bad.impl
    )
    GROUP BY device_id, case_id, impl
),
-- For the cases that went wrong, how the devices last fared with our kernel and with a library.
architectures AS (
    SELECT
        arch, case_id, count(*) FILTER (impl = 'fleetbench') AS cards,
        bool_and(status = 'wrong') FILTER (impl = 'fleetbench') AS all_failed,
        bool_and(status = 'ok') FILTER (impl <> 'fleetbench') AS all_passed_library
    FROM last_rows SEMI JOIN open USING (arch, case_id)
    WHERE is_current AND device IN (SELECT device FROM peer_splits)
    GROUP BY arch, case_id
),
blamed AS (
    SELECT *, CASE
        WHEN times = 0
            THEN clue(true, 'digest', 'its output differs from that of its peers, on the same data')
        WHEN ecc_errors > 0 THEN clue(true, 'ecc', 'ECC errors under load: ' || ecc_errors)
        WHEN impl <> 'fleetbench' OR NOT all_failed THEN NULL
        WHEN all_passed_library AND cards > 1 THEN clue(true, 'fleetbench', format(
            'fleetbench is the suspect: all {} {} cards fail its kernel and pass the library',
            cards, arch
        ))
        WHEN all_passed_library THEN clue(true, 'wrong_result', format(
            'the card or fleetbench is the suspect: the only {} card passes the library', arch
        ))
        WHEN cards > 2 AND all_passed_library IS NULL THEN clue(true, 'wrong_result', format(
            'all {} {} cards fail, so try the library too (--impl both)', cards, arch
        ))
    END AS blame
    FROM open LEFT JOIN architectures USING (arch, case_id)
)
SELECT
    'corruption' AS kind, 'fail' AS severity,
    coalesce(blame.code, 'wrong_result') AS cause_code,
    CASE
        WHEN cause_code = 'fleetbench' THEN 'configure'
        WHEN cause_code = 'wrong_result' AND blame IS NOT NULL THEN 'retest'
        ELSE 'replace'
    END AS action,
    concat_ws('; ', blame.words, CASE
        WHEN times = 1 THEN concat_ws(': ', 'wrong result', reason)
        WHEN times > 1 THEN concat_ws(': ', format('wrong in {} runs', times), reason)
    END) AS cause,
    device_id, comparison_key, run_id, measured_at, since, samples
FROM blamed;
