-- Each series against the latest results of like devices.
CREATE VIEW peers AS
WITH first_moments AS (
    SELECT device, min(first_moment) AS moment
    FROM rated
    WHERE device IN (SELECT device FROM sightings WHERE state <> 'retired')
    GROUP BY device
),
-- Devices that were first measured in the same run arrived together.
arrivals AS (
    SELECT device, min(moment) OVER (PARTITION BY run_mark(moment)) AS arrival FROM first_moments
),
splits AS (
    SELECT
        row_key AS judged_row,
        [
            if(name = 'power_limit', round(under_load.power_limit_w)::VARCHAR, labels[name])
            FOR name IN peer_by()
        ] AS split
    FROM evidence
    WHERE len(peer_by()) > 0
),
-- A device that has moved on to a newer kernel is still a peer of those that have not.
members AS (
    SELECT
        series, arrival, noise,
        hash(alike, split) AS peer_group,
        -- What a whole cohort lost is one finding, and not one for each device.
        rate / (1 + if(is_current, coalesce(shift, 0), 0)) AS rate
    FROM rated
    JOIN arrivals USING (device)
    LEFT JOIN splits USING (judged_row)
    LEFT JOIN moves USING (cohort)
    LEFT JOIN (SELECT series, noise FROM histories WHERE is_sample) USING (series)
    WHERE alike IN (SELECT alike FROM judged)
),
-- A slow delivery drags the median with it, so later devices also face those that were there
-- before: up to the middle arrival, and if the delivery is itself the middle, up to just before it.
cutoffs AS (
    SELECT peer_group, unnest(list_distinct([newest, middle, middle - 1])) AS cutoff, newest
    FROM (
        SELECT peer_group, max(arrival) AS newest, quantile_disc(arrival, 0.5) AS middle
        FROM members GROUP BY peer_group
    )
),
benchmarks AS (
    SELECT
        peer_group, cutoff,
        cutoff < newest AS is_established,
        count(*) AS peers,
        median(rate) AS peer_rate,
        -- Devices cannot be closer to each other than each is to itself.
        greatest(robust_deviation(rate) / peer_rate, median(noise)) AS deviation,
        slowdown_limit(deviation, 4 + 16 / peers, 0.03 + 0.20 / peers) AS slow_limit
    FROM members JOIN cutoffs USING (peer_group)
    WHERE arrival <= cutoff
    GROUP BY peer_group, cutoff, newest
    HAVING peers >= 3
),
-- For each arrival, the benchmark that asks the most of it.
bars AS (
    SELECT DISTINCT ON (peer_group, arrival) arrival, benchmarks.*
    FROM (SELECT DISTINCT peer_group, arrival FROM members) JOIN benchmarks USING (peer_group)
    WHERE arrival > cutoff OR NOT is_established
    ORDER BY peer_rate * (1 - slow_limit) DESC, cutoff DESC
)
SELECT
    series, peer_group, arrival, cutoff, is_established, peers, bars.peer_rate,
    rate / bars.peer_rate - 1 < -slow_limit
        AND rate < coalesce(accepted.peer_rate * (1 - slow_limit / 2), 'inf') AS is_slow
FROM members JOIN bars USING (peer_group, arrival) LEFT JOIN accepted USING (series);
