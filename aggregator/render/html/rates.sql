-- One row for each of the first devices: each case's latest rate or status, and its peers' rate.
WITH shown AS (
    SELECT
        id, page.place, series_id, case_id, impl, unit_of(op, dtype) AS unit, rate, status,
        -- Rates of arithmetic come first.
        row_number() OVER (
            ORDER BY dtype IS NULL, unit NOT LIKE '%OP/s', pipe, case_id, impl <> 'fleetbench', impl
        ) AS turn
    FROM shown_latest JOIN (SELECT id, place FROM page_devices WHERE place <= $most) AS page
        ON id = device_id
)
SELECT
    id,
    list([case_id, impl, unit] ORDER BY turn) AS cases,
    list(printf('%.4g', rate)::DOUBLE ORDER BY turn) AS rates,
    list(status ORDER BY turn) AS statuses,
    list(printf('%.4g', peer_rate)::DOUBLE ORDER BY turn) AS peer_rates
FROM shown LEFT JOIN (SELECT series_id, peer_rate FROM speed_checks) USING (series_id)
GROUP BY id, place
ORDER BY place
