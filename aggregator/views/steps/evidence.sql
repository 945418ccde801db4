-- The few rows that reports need in detail, fetched in one pass over the history.
CREATE VIEW evidence AS
WITH last_rows AS NOT MATERIALIZED (
    SELECT *, hash(series, last_moment) AS row_key FROM tallies
),
wanted AS MATERIALIZED (
    -- Those that describe each device, and each kind of result.
    SELECT unnest([arg_max(row_key, last_moment), arg_max(row_key, if(is_ok, last_moment, 0))])
    FROM last_rows GROUP BY device
    UNION ALL
    SELECT arg_max(row_key, last_moment) FROM last_rows GROUP BY alike, is_ok, is_unsupported
    -- Every trouble, and what is too old for `exhibits`.
    UNION ALL
    SELECT row_key FROM last_rows, recently
    WHERE is_wrong
        OR is_latest AND NOT (is_ok OR is_unsupported)
        OR is_current AND time_of(last_moment) < since
)
FROM detailed
WHERE row_key IN (FROM wanted)
    OR series IN (SELECT series FROM traced)
    OR poll IN (SELECT poll FROM polls WHERE NOT is_landslide);
