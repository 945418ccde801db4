-- One row for each series and status: the whole history, from one pass. A row's size is bounded,
-- however long the history is.
CREATE TABLE all_readings AS
SELECT
    stats_key, variant,
    CASE status WHEN 'ok' THEN 0 WHEN 'wrong' THEN 1 ELSE 2 END::UTINYINT AS outcome,
    placed(place, reading_of(rate, first_rate, temperature_c)) AS reading,
    coalesce(place >= accepted_place, true) AS is_open
FROM counted LEFT JOIN accepted_rates USING (series);

CREATE MACRO series_stats_of(quarter) AS TABLE
SELECT
    stats_key, xor(stats_key, variant) AS track, outcome = 0 AS is_ok, outcome < 2 AS is_judged,
    count(*) AS results,
    min(reading, noise_results()) AS first_readings,
    max(reading, recent_results()) AS last_readings,
    max(if(is_open, unplaced(reading), NULL), lasting_results())[lasting_results()] AS lasting_best
FROM all_readings
WHERE stats_key & 3 = quarter
GROUP BY stats_key, variant, outcome;

-- A quarter at a time, because DuckDB cannot spill lists to disk while it gathers them.
CREATE TABLE series_stats AS FROM series_stats_of(0);
INSERT INTO series_stats FROM series_stats_of(1);
INSERT INTO series_stats FROM series_stats_of(2);
INSERT INTO series_stats FROM series_stats_of(3);
DROP TABLE all_readings;
