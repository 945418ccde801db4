-- One row for each row of `contrasts`: why the series may be slow. `cause` has every clue in words,
-- the most telling first, and `cause_code` names that one. The files in rules/ make findings of
-- these.
CREATE TABLE clues AS
WITH judged_cases AS MATERIALIZED (
    SELECT device_id, case_id, impl, rate, is_suspect IS true OR streak > 0 AS is_slow
    FROM speed_checks JOIN workloads USING (comparison_key)
    WHERE (is_judged OR is_suspect)
        AND device_id IN (SELECT device_id FROM speed_checks WHERE is_suspect)
),
each_device AS (
    SELECT
        device_id, count(*) AS cases, count(*) FILTER (is_slow) AS slow_cases,
        list(case_id) FILTER (impl = 'fleetbench' AND NOT is_slow) AS sound_with_our_kernel
    FROM judged_cases GROUP BY device_id
),
found AS (
    SELECT series_id, against, cases, slow_cases, list_filter([
        ('power_limit', CASE WHEN is_capped(own.power_limit_w, other.power_limit_w) THEN
            'lower power limit: ' || figures(own.power_limit_w, other.power_limit_w, 'W', against)
        END),
        ('heat', CASE WHEN is_too_hot OR own.temperature_c >= other.temperature_c + 10
                AND (own.clock_mhz < 0.99 * other.clock_mhz) IS NOT false THEN
            concat_ws(
                ': ', if(is_too_hot, 'throttled by heat', 'running hot'),
                figures(own.temperature_c, other.temperature_c, '°C', against)
            )
        END),
        ('power_brake', CASE WHEN is_braked AND NOT is_too_hot THEN
            'slowed by its hardware, as when the power supply falters'
        END),
        ('clock_setting', CASE WHEN has_set_clock
                AND (own.clock_mhz < 0.99 * other.clock_mhz) IS NOT false THEN
            'its clock is set low'
        END),
        ('ecc', CASE WHEN ecc_errors > 0 THEN 'ECC errors under load: ' || ecc_errors END),
        ('library', CASE WHEN impl <> 'fleetbench' AND case_id IN sound_with_our_kernel THEN
            'the library alone: our own kernel is not slow'
        END),
        ('driver', difference(
            'driver', coalesce(first_slow.driver_version, own.driver_version), other.driver_version,
            against
        )),
        ('library', difference(
            'library', coalesce(first_slow.library_version, own.library_version),
            other.library_version, against
        )),
        ('compiler', difference(
            'compiler', coalesce(first_slow.compiler_version, own.compiler_version),
            other.compiler_version, against
        )),
        -- A clock that fell by less than half as much as the rate explains little.
        ('clock', CASE WHEN own.clock_mhz < other.clock_mhz * (1 - loss / 2) THEN
            'low clock: ' || figures(own.clock_mhz, other.clock_mhz, 'MHz', against)
        END),
        ('clock', CASE WHEN own.memory_clock_mhz < 0.98 * other.memory_clock_mhz THEN
            'low memory clock: '
                || figures(own.memory_clock_mhz, other.memory_clock_mhz, 'MHz', against)
        END),
        ('library', CASE WHEN impl <> 'fleetbench' THEN difference(
            'the library chose another algorithm', coalesce(first_slow.algorithm, own.algorithm),
            other.algorithm, against
        ) END),
        ('vbios', difference('vbios', coalesce(first_slow.vbios, own.vbios), other.vbios, against))
    ]::STRUCT(code TEXT, words TEXT)[], lambda clue: clue.words IS NOT NULL) AS clues
    FROM contrasts AS other
    JOIN (FROM last_results WHERE is_current) AS own USING (series_id)
    JOIN each_device USING (device_id)
)
SELECT
    series_id, against,
    coalesce(clues[1].code, 'unexplained') AS cause_code,
    concat(
        coalesce(clues[1].words, 'unexplained'),
        CASE WHEN len(clues) = 0 AND 2 * slow_cases <= cases THEN
            format(', in {} of its {} cases, and the other cases are normal', slow_cases, cases)
        END,
        ', after a move from ' || moved_from,
        array_to_string(['; ' || clue.words FOR clue IN clues[2:]], '')
    ) AS cause
FROM found LEFT JOIN fresh_starts USING (series_id);
