-- One row for each series, in its group of peers. A device that has moved on to a newer kernel is
-- still a peer of those that have not.
CREATE VIEW peer_rates AS
SELECT series_id, comparison_key, peer_group, rate / fair_share AS fair_rate, rate / level AS gain
FROM own_past
UNION ALL
SELECT series_id, comparison_key, peer_group, rate, NULL FROM levels WHERE NOT is_current;
