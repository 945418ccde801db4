-- One row for each running total that has grown more than is usual, which shows what a job went
-- through. It ends when a later run verifies the device, and sees no such growth.
CREATE TABLE growing_counters AS
WITH unusual AS (
    SELECT
        device_id, port, kind, cause_code, words,
        arg_max(run_id, turn) AS run_id, arg_max(measured_at, turn) AS measured_at,
        arg_min(measured_at, turn) AS since, count(*) AS samples,
        sum(growth) AS observed, sum(hours) AS all_hours,
        bool_or(growth > greatest(most, most_hourly * hours))
            OR observed > greatest(most, most_hourly * all_hours) AS is_failing
    FROM counter_growth JOIN counter_table USING (counter)
    WHERE is_unusual
    GROUP BY device_id, counter, port, kind, cause_code, words, most, most_hourly
)
SELECT
    kind, if(is_failing, 'fail', 'warn') AS severity,
    -- The memory test tells what corrected errors mean.
    if(cause_code = 'ecc_corrected', 'retest', 'inspect') AS action,
    cause_code,
    concat(
        'port ' || nullif(port, '') || ', ',
        format(words, CASE
            WHEN observed < 1 THEN format('{:.2g}', observed)
            ELSE format('{:,}', try_cast(round(observed) AS BIGINT))
        END),
        CASE
            WHEN all_hours >= 2 THEN format(' in {:.0f} hours', all_hours)
            WHEN all_hours >= 2 / 60 THEN format(' in {:.0f} minutes', 60 * all_hours)
        END
    ) AS cause,
    device_id, run_id, measured_at, since, observed, samples
FROM unusual;
