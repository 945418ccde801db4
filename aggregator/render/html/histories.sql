-- The results of some devices in one series each: the page's only pass over the history.
-- A long series is thinned evenly, and keeps its latest result.
WITH wanted AS (
    SELECT unnest($devices::TEXT[]) AS device_id, unnest($alike::UBIGINT[]) AS alike
),
found AS (
    SELECT
        device_id, measured_at, rate, clock_mhz, temperature_c,
        count(*) OVER (PARTITION BY device_id) AS results,
        row_number() OVER (PARTITION BY device_id ORDER BY measured_at DESC, run_id DESC) - 1 AS age
    FROM counted SEMI JOIN wanted USING (device_id, alike)
    WHERE status IN ('ok', 'wrong')
)
SELECT
    device_id, results,
    list(floor(epoch(measured_at))::BIGINT ORDER BY age DESC) AS times,
    list(printf('%.5g', rate)::DOUBLE ORDER BY age DESC) AS rates,
    list(try_cast(clock_mhz AS INTEGER) ORDER BY age DESC) AS clocks_mhz,
    list(try_cast(temperature_c AS INTEGER) ORDER BY age DESC) AS temperatures_c
FROM found
WHERE age % ceil(results / $points) = 0
GROUP BY device_id, results
