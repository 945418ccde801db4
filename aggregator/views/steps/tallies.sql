-- The whole history in one pass: a row of fixed size for each series and outcome. Each key and each
-- aggregate costs half a second on 20 million rows, so what can be derived afterwards is.
CREATE VIEW tallies AS
WITH flagged AS (
    SELECT
        *,
        CASE status
            WHEN 'ok' THEN if(measured_at <= fast_until, 5, 1)
            WHEN 'wrong' THEN if(measured_at <= right_until, 6, 2)
            ELSE 0
        END::UTINYINT AS flags
    FROM counted LEFT JOIN accepted USING (series)
),
summed AS (
    SELECT
        series, flags,
        min(alike) AS alike,
        count(*) AS results,
        min(moment) AS first_moment,
        max(moment) AS last_moment,
        arg_max(rate, moment) AS last_rate,
        arg_max(hash(driver_version, library_version, compiler_version), moment) AS last_software,
        sum(rate) AS sum_rate,
        max(rate) AS best_rate
    FROM flagged
    GROUP BY series, flags
)
SELECT
    * EXCLUDE (flags),
    xor(series, alike) AS device,
    -- A device's results for one case and implementation, whatever the kernel.
    hash(xor(series, alike), alike >> 32) AS track,
    flags & 1 > 0 AS is_ok,
    flags & 2 > 0 AS is_wrong,
    flags & 4 > 0 AS is_accepted
FROM summed;
