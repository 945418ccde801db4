-- One row for each verified result. Every rule on speed starts here; `series_pasts` is next.
CREATE TABLE readings AS
WITH verified AS (
    SELECT
        series_id, place, measured_at, rate, temperature_c::FLOAT AS temperature_c,
        first_rate IS NOT NULL AS was_measured_again
    FROM counted
    WHERE status = 'ok' AND NOT is_passive(op) AND NOT is_link(op)
        AND (rate > 0 OR rate IS NULL)  -- some tests only pass or fail
)
SELECT
    *,
    -- The series' first result has number 1. Its latest has age 0, and is the one that is judged.
    (row_number() OVER oldest_first)::INTEGER AS number,
    (count(*) OVER (PARTITION BY series_id) - number)::INTEGER AS age,
    -- How far it lies from the result before it, as a share.
    abs(ln(rate / lag(rate) OVER oldest_first))::FLOAT AS step
FROM verified
WINDOW oldest_first AS (PARTITION BY series_id ORDER BY place);
