-- Settings, and the few expressions that many steps share.

-- In your own DuckDB, set these variables before the views are made.
CREATE MACRO max_age() AS
to_seconds(least(coalesce(getvariable('max_age_s'), 7 * 86400)::DOUBLE, 1e10));  -- three centuries
CREATE MACRO peer_by() AS coalesce(getvariable('peer_by'), [])::TEXT[];
-- With these runs' ids, the fleet is judged as it stood after them.
CREATE MACRO chosen_runs() AS coalesce(getvariable('chosen_runs'), [])::TEXT[];

-- A result with such a status says nothing about its device.
CREATE MACRO is_missing(status) AS status IN ('busy', 'lost', 'pending');
-- Other jobs have the device. That is no objection to it, unless it is stale.
CREATE MACRO is_occupied(status, reason_code) AS
status = 'busy' OR status = 'pending' AND reason_code IS NOT DISTINCT FROM 'queued';
-- By exclusion, so that a status from a later version is never taken for a pass.
CREATE MACRO is_failed(status) AS
status NOT IN ('ok', 'read', 'unsupported') AND NOT is_missing(status);
-- A reading of health verifies nothing, so the steps that sum results up call its `ok` `read`.
CREATE MACRO status_of(op, status) AS if(status = 'ok' AND is_passive(op), 'read', status);
-- Whether we gave the device work. If not, its sensors show it idle, or under someone else's job.
CREATE MACRO was_loaded(op, status) AS NOT (is_passive(op) OR is_missing(status));

-- A run's id begins with its start, by the clock of the machine that submitted it.
CREATE MACRO start_in(run_id) AS try_strptime(run_id[:15] || '+00', '%Y%m%d-%H%M%S%z');
-- A result's time, unless its node's clock was far ahead.
CREATE MACRO trusted_time(measured_at, run_id) AS
least(measured_at, start_in(run_id) + INTERVAL 24 HOURS);
-- When a run read a device's sensors. A run that waits hours for a node reads them later than the
-- hourly readings that began after it, so this orders a device's health, and `place` does not.
CREATE MACRO read_time(trusted_at, started_at) AS greatest(trusted_at, started_at);

-- Whether an `accept` covered a result. A run that is resumed adds later results at an early place.
CREATE MACRO was_seen(place, measured_at, until_place, seen_at) AS
place = until_place OR place < until_place AND measured_at <= seen_at;

-- Rates are compared only where all of these are equal.
CREATE MACRO comparison_key_of(sku, case_id, impl, kernel_id, source, method_version) AS
hash(case_id, impl, sku, kernel_id, source, method_version::INTEGER);

-- The lower of the two middle values, so that one lucky result of two does not count.
CREATE MACRO middle_of(rates) AS list_aggregate(rates, 'quantile_disc', 0.5);
-- A standard deviation that a few outliers do not widen.
CREATE MACRO robust_deviation(x) AS 1.4826 * mad(x);

-- Whether the driver says that a setting holds the clock down.
CREATE MACRO is_clock_set(throttle_reasons) AS
list_has_any(throttle_reasons, ['application_clocks', 'display_clock', 'sync_boost']);

-- A link case's result is of all its members together, so only the steps in links/ judge it. We run
-- the first three, and the rest come from imports.
CREATE MACRO is_link(op) AS coalesce(op IN (
    'peer-copy', 'all-reduce', 'all-to-all', 'all-gather', 'reduce-scatter', 'send-receive',
    'broadcast', 'reduce', 'gather', 'scatter', 'hypercube'
), false);
-- Such a result does not show that its GPU computes correctly.
CREATE MACRO only_copies(op, source) AS is_link(op) OR source IS NOT DISTINCT FROM 'nvbandwidth';
-- What carried a link case's data. A fall to a lower rank is a fault, whatever the rate.
CREATE MACRO carrier_of(link_kind, gpu_direct) AS CASE
    WHEN link_kind = 'socket' THEN 'sockets'
    WHEN link_kind = 'host' THEN 'copies through the host'
    WHEN link_kind = 'pcie' THEN 'PCIe'
    WHEN link_kind IN ('nvlink', 'xgmi') THEN 'GPU links'
    WHEN gpu_direct THEN 'GPUDirect'
    WHEN NOT gpu_direct THEN 'RDMA without GPUDirect'
END;
CREATE MACRO carrier_rank(carrier) AS list_position([
    'sockets', 'RDMA without GPUDirect', 'GPUDirect', 'copies through the host', 'PCIe', 'GPU links'
], carrier);
CREATE MACRO fault_rank(fault) AS
list_position(['wrong', 'died', 'hang', 'error', 'fallback', 'slow'], fault);

-- Findings are sorted worst first by these.
CREATE MACRO action_rank(action) AS
list_position(['replace', 'reset', 'inspect', 'configure', 'retest', 'none'], action);
CREATE MACRO kind_rank(kind) AS
coalesce(list_position(['corruption', 'missing', 'failure', 'health'], kind), 5);

-- A card that is slower than its past, its peers and the reference has one fault.
CREATE MACRO topic_of(kind) AS if(kind IN ('history', 'peer', 'fleet', 'reference'), 'speed', kind);

-- Whether a finding comes from a sensor or a counter, and not from a case's result.
CREATE MACRO is_on_health(kind, case_id) AS kind = 'health' OR kind = 'link' AND case_id IS NULL;

-- Sorts gpu2 before gpu10.
CREATE MACRO naturally(name) AS
regexp_replace(regexp_replace(name, '(\d+)', '00000000\1', 'g'), '0*(\d{8})', '\1', 'g');

-- A rate, rounded to the digits that reports print.
CREATE MACRO as_printed(rate) AS
CASE WHEN rate >= 1000 THEN round_even(rate, 0) WHEN rate >= 1 THEN printf('%.4g', rate)::DOUBLE
    ELSE printf('%.3g', rate)::DOUBLE END;

-- Words for a cause, such as "85 °C, was 64 °C" and "driver: 580, was 570".
CREATE MACRO figures(now, other, unit, against) AS
format('{:,} {}, {} {:,} {}', round(now)::BIGINT, unit, against, round(other)::BIGINT, unit);
CREATE MACRO difference(what, now, other, against) AS
if(now <> other, format('{}: {}, {} {}', what, now, against, other), NULL);

-- What to do about a slow result. A sensor can confirm a single result. Any other cause takes a
-- second slow result, or other devices that slowed too.
CREATE MACRO action_for(cause_code, is_confirmed) AS CASE
    WHEN cause_code IN ('power_limit', 'clock_setting') THEN 'configure'
    WHEN cause_code IN ('heat', 'power_brake') THEN 'inspect'
    WHEN cause_code = 'ecc' THEN 'reset'
    WHEN NOT is_confirmed THEN 'retest'
    WHEN cause_code IN ('clock', 'unexplained') THEN 'inspect'
    ELSE 'configure'
END;
