-- What the views share.

-- Settings. In your own DuckDB, set these variables before the views are made.
CREATE MACRO max_age() AS
to_seconds(least(coalesce(getvariable('max_age_s'), 7 * 86400)::DOUBLE, 1e10));  -- three centuries
CREATE MACRO peer_by() AS coalesce(getvariable('peer_by'), [])::VARCHAR[];
-- Judges the fleet as it stood after this run.
CREATE MACRO last_run() AS getvariable('last_run')::TEXT;

-- Nothing was learnt about the device.
CREATE MACRO is_missing(status) AS status IN ('busy', 'lost', 'pending');

-- By exclusion, so that a status from a later version is never taken for a pass.
CREATE MACRO is_failed(status) AS status NOT IN ('ok', 'unsupported') AND NOT is_missing(status);

-- A result's sustained rate, whichever column holds it.
CREATE MACRO rate_of(tflops, gb_per_s, other_rate) AS coalesce(tflops, gb_per_s, other_rate);
CREATE MACRO with_rate(some_results) AS TABLE
SELECT *, rate_of(tflops, gb_per_s, other_rate) AS rate FROM query_table(some_results);

-- A run's id begins with its start, by the clock of the machine that submitted it.
CREATE MACRO start_in(run_id) AS try_strptime(run_id[:15] || '+00', '%Y%m%d-%H%M%S%z');
CREATE MACRO start_of(run_id, first_row_at) AS coalesce(start_in(run_id), first_row_at);

-- Orders results by their run's place in `run_order`, and only within a run by their own time.
CREATE MACRO sort_key_of(place, measured_at) AS (place << 42) + epoch_ms(measured_at);

-- A row's time, unless the node's clock was far ahead. It says how fresh a result is.
CREATE MACRO trusted_time_of(measured_at, named_start) AS
least(measured_at, named_start + INTERVAL 24 HOURS);
CREATE MACRO trusted_time(measured_at, run_id) AS trusted_time_of(measured_at, start_in(run_id));

-- Keys are hashes, because a fleet's history is grouped several times faster by numbers than by
-- names, and in a fraction of the memory.

-- Rates are compared only where this is equal.
CREATE MACRO comparison_key_of(sku, case_id, impl, kernel_id, source, method_version) AS
hash(case_id, impl, sku, kernel_id, source, method_version::INTEGER);

-- A series is a device's results that may be compared with each other.
CREATE MACRO series_key(device, comparison_key) AS xor(device, comparison_key);

-- Devices that ran the same code on the same data vote with their output. NumPy is left out, as its
-- sums depend on the number of threads.
CREATE MACRO is_vote(r) AS
r.input_digest IS NOT NULL AND r.output_digest IS NOT NULL AND r.impl <> 'numpy';
CREATE MACRO ballot_of(r) AS hash(
    comparison_key_of(r.sku, r.case_id, r.impl, r.kernel_id, r.source, r.method_version),
    r.algorithm, r.compiler_version, r.library_version, r.input_digest
);
CREATE MACRO poll_of(r) AS hash(ballot_of(r), hash(r.output_digest));

-- A reading is a verified result in one number, which sorts by rate: the rate's logarithm, whether
-- the run measured it again, and the temperature. Structs would take several times the memory.
CREATE MACRO reading_of(rate, first_rate, temperature_c) AS
(((ln(if(rate BETWEEN 1e-12 AND 1e12, rate, if(rate > 1, 1e12, 1e-12))) + 32) * 1e8)::BIGINT << 9)
    | if(first_rate IS NULL, 0, 256) | coalesce(try_cast(temperature_c AS UTINYINT), 0);
-- With its run's place in front, it sorts by time.
CREATE MACRO placed(place, reading) AS (place << 42) | reading;
CREATE MACRO place_in(reading) AS reading >> 42;
CREATE MACRO unplaced(reading) AS reading & ((1::BIGINT << 42) - 1);
CREATE MACRO log_rate_in(reading) AS (unplaced(reading) >> 9) / 1e8 - 32;
CREATE MACRO rate_in(reading) AS exp(log_rate_in(reading));
CREATE MACRO was_measured_again(reading) AS reading & 256 > 0;
CREATE MACRO temperature_in(reading) AS nullif(reading & 255, 0);

-- The lower of the middle values, so that one lucky result of two does not count.
CREATE MACRO middle_of(items) AS list_aggregate(items, 'quantile_disc', 0.5);

-- The standard deviation, as far as outliers leave it visible.
CREATE MACRO robust_deviation(x) AS 1.4826 * mad(x);

-- A series' standard deviation, from the steps between its successive logarithms, so that neither
-- a fall nor a drift passes for noise. For normal noise, 60% are under 1.19 deviations.
CREATE MACRO noise_of(logs) AS
list_aggregate([abs(logs[i] - logs[i + 1]) FOR i IN range(1, len(logs))], 'quantile_disc', 0.6)
    / 1.19;

-- Counts and rates by SKU, case and implementation, within each value of the rows' `scope` column.
CREATE MACRO tally(scoped_rows) AS TABLE
SELECT
    scope, sku, case_id, impl, op, dtype, out_dtype, pipe,
    count(*) AS expected,
    count(*) FILTER (status = 'ok') AS verified,
    count(*) FILTER (status = 'unsupported') AS unsupported,
    count(*) FILTER (is_failed(status)) AS failed,
    count(*) FILTER (is_missing(status)) AS missing,
    median(rate) AS median,
    min(rate) AS min,
    max(rate) AS max,
    unit_of(op, dtype) AS unit,
    median(pct_of_peak) AS pct_of_peak
FROM query_table(scoped_rows)
GROUP BY scope, sku, case_id, impl, op, dtype, out_dtype, pipe;

-- Findings are sorted worst first by these.
CREATE MACRO action_rank(action) AS
list_position(['replace', 'reset', 'inspect', 'configure', 'retest', 'none'], action);
CREATE MACRO kind_rank(kind) AS
coalesce(list_position(['corruption', 'missing', 'failure', 'health'], kind), 5);

CREATE MACRO occurrences(items, wanted) AS len(list_filter(items, lambda item: item = wanted));

-- Sorts gpu2 before gpu10.
CREATE MACRO naturally(name) AS
regexp_replace(regexp_replace(name, '(\d+)', '00000000\1', 'g'), '0*(\d{8})', '\1', 'g');
