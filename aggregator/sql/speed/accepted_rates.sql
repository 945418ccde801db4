-- One row for each series whose speed someone accepted.
CREATE TABLE accepted_rates AS
SELECT
    series_id,
    max(until_place) AS accepted_place,
    arg_max(observed, until_place) FILTER (kind <> 'intermittent') AS accepted_level,
    -- Accepting a fall from its own level does not accept being slower than other cards.
    arg_max(observed, until_place) FILTER (kind IN ('peer', 'fleet', 'reference'))
        AS accepted_among_peers
FROM accepted
WHERE kind IN ('history', 'peer', 'fleet', 'reference', 'intermittent') AND observed > 0
GROUP BY series_id;
