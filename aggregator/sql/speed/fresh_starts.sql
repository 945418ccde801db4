-- One row for each series whose device was moved, or capped by the site's policy, since it began.
-- Its old level then holds only in part, and its first results in the new setting give a new one.
CREATE TABLE fresh_starts AS
WITH moves AS (
    SELECT
        device_id,
        max(last_place) + 1 AS from_place,
        arg_max(concat_ws(' ', earlier.node, earlier.pci_bus_id), last_place) AS moved_from
    FROM device_facts AS earlier JOIN device_status AS now USING (device_id)
    WHERE is_loaded AND (earlier.node <> now.node OR earlier.pci_bus_id <> now.pci_bus_id)
    GROUP BY device_id
),
-- A rate falls at most as far as the power that it may draw.
caps AS (
    SELECT device_id, capped_from AS from_place, power_limit_w / earlier_w AS kept_share
    FROM capped_devices WHERE is_policy AND earlier_w IS NOT NULL
),
changes AS (
    SELECT
        device_id, max(from_place) AS from_place, max(kept_share) AS kept_with_cap,
        any_value(moved_from) AS moved_from
    FROM (FROM moves UNION ALL BY NAME FROM caps)
    GROUP BY device_id
),
-- A test that has not run since the change keeps its level, and with that any finding.
retested AS (
    SELECT
        series_id, from_place, moved_from,
        coalesce(kept_with_cap, 1) * if(moved_from IS NULL, 1, 1 - move_allowance(op)) AS kept_share
    FROM last_results JOIN changes USING (device_id)
    WHERE status = 'ok'
    QUALIFY max(place) OVER (PARTITION BY device_id, case_id, impl) >= from_place
),
around_the_change AS (
    SELECT
        series_id,
        arg_max(rate, place) FILTER (place < from_place) AS rate_before,
        arg_min(rate, place, level_results()) FILTER (place >= from_place AND age > 0) AS new_rates
    FROM readings JOIN retested USING (series_id)
    GROUP BY series_id
)
SELECT retested.*, middle_of(new_rates) AS new_level
FROM retested
JOIN series_pasts USING (series_id)
JOIN around_the_change USING (series_id)
LEFT JOIN accepted_rates USING (series_id)
WHERE coalesce(accepted_place < from_place, true)
    -- A card that was slow before the change keeps its old level, and with that its finding.
    AND 1 - rate_before / coalesce(accepted_level, first_level) < cohort_share() * assumed_limit();
