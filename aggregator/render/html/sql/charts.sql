-- One row for each device and case that has a chart, with its results from the oldest on.
WITH charts AS (
    SELECT
        number, case_number, turn, results,
        list(floor(epoch(measured_at) / 60)::BIGINT ORDER BY age DESC) AS minutes,
        list(nullif(status, 'ok') ORDER BY age DESC) AS failures,
        list(as_printed(rate) ORDER BY age DESC) AS rates,
        list(try_cast(clock_mhz AS INTEGER) ORDER BY age DESC) AS clocks_mhz,
        list(try_cast(temperature_c AS INTEGER) ORDER BY age DESC) AS temperatures_c
    FROM page_histories
    WHERE number BETWEEN $first AND $last
    GROUP BY number, case_number, turn, results
)
SELECT
    charts.* EXCLUDE (turn), floor(epoch(since) / 60)::BIGINT AS since_minute,
    as_printed(expected) AS expected, expected_from
FROM charts JOIN page_tests USING (number, case_number)
ORDER BY number, turn
