-- One row for each test with a wrong result, or an outvoted digest, that nobody has accepted. Later
-- passes do not end it, since a card that errs may do so only once in many launches.
CREATE TABLE wrong_results AS
WITH bad AS (
    FROM failed_results WHERE status = 'wrong' UNION ALL BY NAME FROM outvoted_results
),
unaccepted AS MATERIALIZED (
    SELECT
        device_id, case_id, impl,
        arg_max(
            COLUMNS('^(arch|borrowed|comparison_key|run_id|measured_at|reason|ecc_errors)$'), place
        ),
        arg_min(measured_at, place) AS since,
        max(place) AS last_place,
        count(*) AS samples,
        count(*) FILTER (status = 'wrong') AS times_wrong
    FROM bad
    WHERE NOT EXISTS (
        FROM accepted
        WHERE kind = 'corruption' AND place <= until_place AND accepted.device_id = bad.device_id
            AND accepted.case_id = bad.case_id AND accepted.impl = bad.impl
    )
    GROUP BY device_id, case_id, impl
),
-- For the cases that went wrong, how each card of that architecture last fared.
last_outcomes AS (
    SELECT arch, case_id, impl, device_id, arg_max(status, place) AS status
    FROM (
        SELECT arch, case_id, impl, device_id, status, place FROM last_results WHERE is_current
        UNION ALL
        SELECT arch, case_id, impl, device_id, status, place FROM failed_results
        WHERE status = 'wrong'
    )
    SEMI JOIN unaccepted USING (arch, case_id)
    SEMI JOIN device_readings USING (device_id)
    GROUP BY ALL
),
architectures AS (
    SELECT
        arch, case_id,
        count(*) FILTER (impl = 'fleetbench') AS cards,
        bool_and(status = 'wrong') FILTER (impl = 'fleetbench') AS all_fail_our_kernel,
        bool_and(status = 'ok') FILTER (impl <> 'fleetbench') AS all_pass_library
    FROM last_outcomes
    GROUP BY arch, case_id
),
blamed AS (
    SELECT *, CASE
        WHEN times_wrong = 0 THEN
            ('digest', 'replace', 'its output differs from that of its peers, on the same data')
        WHEN ecc_errors > 0 THEN ('ecc', 'replace', 'ECC errors under load: ' || ecc_errors)
        WHEN borrowed THEN
            ('wrong_result', 'retest', 'the card or another architecture''s kernel is the suspect')
        WHEN impl <> 'fleetbench' OR NOT all_fail_our_kernel THEN NULL
        WHEN all_pass_library AND cards > 1 THEN ('fleetbench', 'configure', format(
            'fleetbench is the suspect: all {} {} cards fail its kernel and pass the library',
            cards, arch
        ))
        WHEN all_pass_library THEN ('wrong_result', 'retest', format(
            'the card or fleetbench is the suspect: the only {} card passes the library', arch
        ))
        WHEN cards > 2 AND all_pass_library IS NULL THEN ('wrong_result', 'retest', format(
            'all {} {} cards fail, so try the library too (--impl both)', cards, arch
        ))
    END::STRUCT(code TEXT, action TEXT, words TEXT) AS blame
    FROM unaccepted LEFT JOIN architectures USING (arch, case_id)
)
SELECT
    'corruption' AS kind, 'fail' AS severity,
    coalesce(blame.action, 'replace') AS action,
    coalesce(blame.code, 'wrong_result') AS cause_code,
    concat_ws('; ', blame.words, CASE
        WHEN times_wrong = 1 THEN concat_ws(': ', 'wrong result', reason)
        WHEN times_wrong > 1 THEN concat_ws(': ', format('wrong in {} runs', times_wrong), reason)
    END) AS cause,
    device_id, comparison_key, run_id, measured_at, since, samples
FROM blamed;
