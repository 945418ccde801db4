-- One row for each finding of the chosen runs that `earlier_findings` lacks. Before an upgrade goes
-- to a whole fleet, a new warning on health counts as a failure does.
CREATE VIEW new_findings AS
FROM open_findings AS later
WHERE list_contains(chosen_runs(), run_id) AND (severity = 'fail' OR is_on_health(kind, case_id))
    AND NOT EXISTS (
        FROM earlier_findings AS earlier
        WHERE earlier.device_id = later.device_id AND earlier.severity = later.severity
            -- A link's fault shows in any shift or round.
            AND (earlier.case_id IS NOT DISTINCT FROM later.case_id
                OR later.kind = 'link' AND earlier.cause_code = later.cause_code)
            AND earlier.impl IS NOT DISTINCT FROM later.impl
            AND topic_of(earlier.kind) = topic_of(later.kind)
            -- A state is new if it reads otherwise, and an event if it has happened again.
            AND (NOT is_on_health(later.kind, later.case_id)
                OR earlier.cause_code = later.cause_code AND if(
                    later.is_state,
                    earlier.observed = later.observed,
                    earlier.samples IS NOT DISTINCT FROM later.samples
                ))
    );
