-- The `history`, `peer` and `fleet` findings, each with the conditions now and those it is held
-- against, from which `causes` works.
CREATE VIEW slowdowns AS
WITH spells AS (
    SELECT
        histories.*, judged_row,
        present.under_load AS load_now, good.under_load AS load_then,
        onset.software AS software_now, good.software AS software_then
    FROM histories
    JOIN verdicts USING (series)
    JOIN evidence AS present ON present.row_key = judged_row
    JOIN evidence AS good ON good.row_key = good_row
    JOIN evidence AS onset ON onset.row_key = onset_row
),
history AS (
    SELECT
        'history' AS kind, judged_row AS row_key, level AS expected_rate, since,
        'was' AS against, load_now, load_then, software_now, software_then
    FROM spells
    WHERE series IN (SELECT series FROM verdicts WHERE is_slow_for_itself)
),
outliers AS (
    SELECT peers.*, judged_row, time_of(first_moment) AS first_at
    FROM peers JOIN verdicts USING (series)
    WHERE is_slow
),
-- Fifty of a group are enough to tell what is usual in it.
usual_peers AS (
    SELECT groups.peer_group, groups.cutoff, unnest(min_by(judged_row, series, 50)) AS row_key
    FROM (SELECT DISTINCT peer_group, cutoff FROM outliers) AS groups
    JOIN peers USING (peer_group)
    JOIN verdicts USING (series)
    WHERE arrival <= groups.cutoff AND NOT is_slow
    GROUP BY groups.peer_group, groups.cutoff
),
usual AS (
    SELECT
        peer_group, cutoff, typical_load(under_load) AS load_then, mode(software) AS software_then
    FROM usual_peers JOIN evidence USING (row_key)
    GROUP BY peer_group, cutoff
),
peer AS (
    SELECT
        'peer' AS kind, row_key, peer_rate AS expected_rate,
        coalesce(if(histories.is_slow, since, NULL), first_at) AS since,
        'peers' AS against,
        under_load AS load_now, load_then, software AS software_now, software_then
    FROM outliers
    JOIN evidence ON row_key = judged_row
    LEFT JOIN usual USING (peer_group, cutoff)
    LEFT JOIN histories ON histories.series = outliers.series
),
moved_cohorts AS (
    SELECT
        cohort, mode({now: software_now, was: software_then}) AS versions,
        typical_load(load_now) AS load_now, typical_load(load_then) AS load_then,
        quantile_disc(since, 0.25) AS since
    FROM spells
    WHERE is_sample AND cohort IN (SELECT cohort FROM moves)
    GROUP BY cohort
),
-- Cohorts of one SKU that moved for the same reason are one finding.
fleet AS (
    SELECT
        'fleet' AS kind,
        arg_max(row_key, measured_at) AS row_key,
        median(rate) AS fleet_rate,
        median(rate) / (1 + median(shift)) AS expected_rate,
        min(since) AS since,
        'was' AS against,
        arg_min(load_now, cohort) AS load_now,
        arg_min(load_then, cohort) AS load_then,
        arg_min(versions.now, cohort) AS software_now,
        arg_min(versions.was, cohort) AS software_then,
        count(*) AS devices,
        list(DISTINCT node ORDER BY node) FILTER (node IS NOT NULL) AS nodes,
        list(DISTINCT cohort) AS cohorts
    FROM moved_cohorts JOIN verdicts USING (cohort) JOIN evidence ON row_key = judged_row
    GROUP BY
        alike,
        nullif(versions.now.driver, versions.was.driver),
        nullif(versions.now.library, versions.was.library),
        nullif(versions.now.compiler, versions.was.compiler)
)
FROM history UNION ALL BY NAME FROM peer UNION ALL BY NAME FROM fleet;
