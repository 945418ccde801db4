-- One row for each series and each older one of the same test, with another kernel or method.
-- The change that the fastest tenth of like devices saw is put down to the kernel. So the older
-- level times `factor` is what this device should reach now.
CREATE TABLE kernel_changes AS
WITH named AS NOT MATERIALIZED (
    FROM levels JOIN (SELECT comparison_key, case_id, impl, source, is_audited FROM workloads)
        USING (comparison_key)
    -- An audited case's rate includes its checks, which change more between releases than a kernel.
    WHERE NOT is_audited
),
older AS MATERIALIZED (
    FROM named
    WHERE NOT is_current AND own_level IS NOT NULL
        AND (earlier_results + 1 >= fewest_earlier_results() OR accepted_level IS NOT NULL)
),
changes AS (
    SELECT
        new.series_id, new.comparison_key,
        old.series_id AS old_series_id, old.comparison_key AS old_key, old.place AS old_place,
        old.earlier_results + 1 AS old_results, old.own_level AS old_level,
        old.accepted_among_peers AS old_accepted_among_peers,
        -- A card that was slow already says nothing about the kernel.
        old.rate > old.own_level * (1 - assumed_limit()) AS was_sound,
        if(was_sound, coalesce(new.own_level, new.rate) / old.own_level, NULL) AS ratio
    FROM named AS new JOIN older AS old USING (device_id, case_id, impl, source)
    WHERE old.place < new.place
)
SELECT
    *,
    count(ratio) OVER same_change AS devices,
    -- Too few devices cannot tell a slower kernel from slower cards, so then only a gain counts.
    if(
        devices >= fewest_like_devices(),
        quantile_cont(ratio, 0.9) OVER same_change,
        greatest(1, max(ratio) OVER same_change)
    ) AS factor
FROM changes
WINDOW same_change AS (PARTITION BY comparison_key, old_key);
