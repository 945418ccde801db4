-- Why a result is slow, and what to do about it.

-- What a result ran under.
CREATE MACRO conditions_of(r) AS {
    clock_mhz: r.clock_mhz, memory_clock_mhz: r.memory_clock_mhz, temperature_c: r.temperature_c,
    power_limit_w: r.power_limit_w, driver: r.driver_version, library: r.library_version,
    compiler: r.compiler_version, vbios: r.vbios
};

-- What a result's own sensors say of its speed.
CREATE MACRO symptoms_of(r) AS {
    clock_mhz: r.clock_mhz, memory_clock_mhz: r.memory_clock_mhz, temperature_c: r.temperature_c,
    power_limit_w: r.power_limit_w, is_too_hot: r.is_too_hot, throttle_reasons: r.throttle_reasons,
    ecc_errors: r.ecc_errors
};

-- What most of some results ran under.
CREATE MACRO usual_conditions(r) AS {
    clock_mhz: median(r.clock_mhz), memory_clock_mhz: median(r.memory_clock_mhz),
    temperature_c: median(r.temperature_c), power_limit_w: median(r.power_limit_w),
    driver: mode(r.driver_version), library: mode(r.library_version),
    compiler: mode(r.compiler_version), vbios: mode(r.vbios)
};

CREATE MACRO no_conditions() AS NULL::STRUCT(
    clock_mhz DOUBLE, memory_clock_mhz DOUBLE, temperature_c DOUBLE, power_limit_w DOUBLE,
    driver TEXT, library TEXT, compiler TEXT, vbios TEXT
);

CREATE MACRO clue(holds, code, words) AS if(holds, {code: code, words: words}, NULL);

CREATE MACRO figures(now, was, unit, against) AS
format('{:.0f} {}, {} {:.0f} {}', now, unit, against, was, unit);

CREATE MACRO version_clue(what, now, was, against) AS
clue(now <> was, what, format('{}: {}, {} {}', what, now, against, was));

-- The clues to a slow result `r`, the most telling first. `was` holds the conditions to compare
-- with, and `began` those of the first slow result: a later upgrade is not the cause.
CREATE MACRO clues_to(r, loss, began, was, against, is_library_alone) AS list_filter([
    clue(
        is_capped(r.power_limit_w, was.power_limit_w), 'power_limit',
        'lower power limit: ' || figures(r.power_limit_w, was.power_limit_w, 'W', against)
    ),
    clue(
        r.is_too_hot OR r.temperature_c >= was.temperature_c + 10
            AND (r.clock_mhz < 0.99 * was.clock_mhz) IS NOT false, 'heat',
        concat_ws(
            ': ', if(r.is_too_hot, 'throttled by heat', 'running hot'),
            figures(r.temperature_c, was.temperature_c, '°C', against)
        )
    ),
    clue(
        list_has_any(r.throttle_reasons, ['hw_power_brake', 'hw_slowdown']) AND NOT r.is_too_hot,
        'power_brake', 'slowed by its hardware, as when the power supply falters'
    ),
    clue(r.ecc_errors > 0, 'ecc', 'ECC errors under load: ' || r.ecc_errors),
    clue(is_library_alone, 'library', 'the library alone: our own kernel is not slow'),
    version_clue('driver', began.driver, was.driver, against),
    version_clue('library', began.library, was.library, against),
    version_clue('compiler', began.compiler, was.compiler, against),
    -- A clock that fell by less than half as much as the rate explains little.
    clue(
        r.clock_mhz < was.clock_mhz * (1 - loss / 2), 'clock',
        'low clock: ' || figures(r.clock_mhz, was.clock_mhz, 'MHz', against)
    ),
    clue(
        r.memory_clock_mhz < 0.98 * was.memory_clock_mhz, 'clock',
        'low memory clock: ' || figures(r.memory_clock_mhz, was.memory_clock_mhz, 'MHz', against)
    ),
    version_clue('vbios', began.vbios, was.vbios, against)
], lambda found: found IS NOT NULL);

CREATE MACRO cause_code_of(clues) AS coalesce(clues[1].code, 'unexplained');

CREATE MACRO cause_of(clues) AS
coalesce(nullif(array_to_string([found.words FOR found IN clues], '; '), ''), 'unexplained');

-- A sensor can confirm a lone result. Otherwise it takes a second result, or other devices.
CREATE MACRO action_for(cause_code, is_confirmed) AS CASE
    WHEN cause_code = 'power_limit' THEN 'configure'
    WHEN cause_code IN ('heat', 'power_brake') THEN 'inspect'
    WHEN cause_code = 'ecc' THEN 'reset'
    WHEN NOT is_confirmed THEN 'retest'
    WHEN cause_code IN ('clock', 'unexplained') THEN 'inspect'
    ELSE 'configure'
END;

-- A reading of a device's state, which is a finding if it is above its threshold.
CREATE MACRO state(observed, threshold, severity, action, cause_code, cause) AS {
    observed: observed, threshold: threshold, severity: severity, action: action,
    cause_code: cause_code, cause: cause
};
