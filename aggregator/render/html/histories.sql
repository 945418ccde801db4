-- The results of some devices in one case each: the page's only pass over the history.
-- A long history is thinned evenly, and keeps its latest result, its onset and its recent failures.
WITH wanted AS (
    SELECT
        unnest($devices::TEXT[]) AS device_id, unnest($cases::TEXT[]) AS case_id,
        unnest($impls::TEXT[]) AS impl, unnest($onsets::BIGINT[]) AS onset
),
found AS (
    SELECT
        device_id, floor(epoch(measured_at))::BIGINT AS time, onset, status, rate, clock_mhz,
        temperature_c, unit_of(op, dtype) AS unit,
        count(*) OVER (PARTITION BY device_id) AS results,
        row_number() OVER (PARTITION BY device_id ORDER BY place DESC) - 1 AS age,
        row_number() OVER (PARTITION BY device_id, is_failed(status) ORDER BY place DESC) AS turn
    FROM counted JOIN wanted USING (device_id, case_id, impl)
    WHERE status = 'ok' OR is_failed(status)
)
SELECT
    device_id AS id, results, any_value(unit) AS unit,
    list(time ORDER BY age DESC) AS times,
    list(nullif(status, 'ok') ORDER BY age DESC) AS failures,
    list(printf('%.5g', rate)::DOUBLE ORDER BY age DESC) AS rates,
    list(try_cast(clock_mhz AS INTEGER) ORDER BY age DESC) AS clocks_mhz,
    list(try_cast(temperature_c AS INTEGER) ORDER BY age DESC) AS temperatures_c
FROM found
WHERE age % ceil(results / $points) = 0 OR time = onset OR is_failed(status) AND turn <= $points / 2
GROUP BY device_id, results
