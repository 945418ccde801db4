-- One row for each test with a wrong result, or an outvoted digest, that nobody has accepted. Later
-- passes do not end it, since a card that errs may do so only once in many launches.
CREATE TABLE wrong_results AS
WITH unaccepted AS MATERIALIZED (
    SELECT
        device_id, case_id, impl,
        arg_max(
            COLUMNS('^(arch|borrowed|comparison_key|run_id|measured_at|reason|ecc_errors)$'), place
        ),
        arg_max(library_version, place) AS library_version,
        arg_max(concat_ws(' ', kernel_id, library_version), place) AS code,
        arg_min(measured_at, place) AS since,
        count(*) AS samples,
        count(*) FILTER (status = 'wrong') AS times_wrong
    FROM unaccepted_wrong_results
    GROUP BY device_id, case_id, impl
),
-- For the cases that went wrong, the passes and wrong results of all cards of that architecture.
-- Only a pass of the same code speaks for it, as a later release may have mended its fault.
outcomes AS MATERIALIZED (
    SELECT
        arch, case_id, impl, device_id, status, place,
        concat_ws(' ', kernel_id, library_version) AS code
    FROM (
        FROM last_results WHERE status = 'ok'
        UNION ALL BY NAME FROM failed_results WHERE status = 'wrong'
    )
    SEMI JOIN unaccepted USING (arch, case_id)
    SEMI JOIN device_readings USING (device_id)
),
each_code AS MATERIALIZED (
    SELECT arch, case_id, impl, code, device_id, arg_max(status, place) = 'wrong' AS fails
    FROM outcomes GROUP BY ALL
),
any_code AS (
    SELECT arch, case_id, impl, count(DISTINCT device_id) AS cards_with_any_code
    FROM outcomes GROUP BY ALL
),
-- Code that every card fails, if that is three cards or all that ran the case.
failed_code AS (
    SELECT arch, case_id, impl, code, count(*) AS cards
    FROM each_code JOIN any_code USING (arch, case_id, impl)
    GROUP BY arch, case_id, impl, code, cards_with_any_code
    HAVING bool_and(fails) AND cards >= least(cards_with_any_code, fewest_like_devices())
),
-- Our kernel and the library are each other's second opinion.
second_opinions AS (
    SELECT
        arch, case_id, device_id, impl <> 'fleetbench' AS is_on_our_kernel,
        arg_max(status, (place, status)) = 'ok' AS passes
    FROM outcomes SEMI JOIN failed_code USING (arch, case_id) GROUP BY ALL
),
suspect_code AS (
    SELECT arch, case_id, impl, code, cards, bool_and(passes) AS all_pass_the_other
    FROM (SELECT *, impl = 'fleetbench' AS is_on_our_kernel FROM each_code)
    JOIN failed_code USING (arch, case_id, impl, code)
    LEFT JOIN second_opinions USING (arch, case_id, device_id, is_on_our_kernel)
    GROUP BY ALL
),
blamed AS (
    SELECT
        *,
        if(impl = 'fleetbench', impl, coalesce(library_version, impl)) AS suspect,
        if(impl = 'fleetbench', 'the library', 'our own kernel') AS other,
        CASE
            WHEN times_wrong = 0 THEN
                ('digest', 'replace', 'its output differs from that of its peers, on the same data')
            WHEN ecc_errors > 0 THEN ('ecc', 'replace', 'ECC errors under load: ' || ecc_errors)
            WHEN borrowed THEN (
                'wrong_result', 'retest',
                'the card or another architecture''s kernel is the suspect'
            )
            WHEN all_pass_the_other AND cards > 1 THEN (
                if(impl = 'fleetbench', impl, 'library'), 'configure',
                format(
                    '{} is the suspect: all {} {} cards fail its kernel and pass {}',
                    suspect, cards, arch, other
                )
            )
            WHEN all_pass_the_other THEN ('wrong_result', 'retest', format(
                'the card or {} is the suspect: the only {} card passes {}', suspect, arch, other
            ))
            WHEN cards > 2 AND all_pass_the_other IS NULL THEN ('wrong_result', 'retest', format(
                'all {} {} cards fail, so try {} too (--impl both)', cards, arch, other
            ))
        END::STRUCT(code TEXT, action TEXT, words TEXT) AS blame
    FROM unaccepted LEFT JOIN suspect_code USING (arch, case_id, impl, code)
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
