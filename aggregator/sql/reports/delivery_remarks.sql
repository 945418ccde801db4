-- One row for each thing that whoever signs for a GPU should know, and that does not keep it from
-- `pass`: a warning that is no objection, and a finding that someone has accepted.
CREATE VIEW delivery_remarks AS
SELECT device_id, concat(format('{:.1f}% slow, ', -change_pct), cause) AS reason
FROM ranked_findings ANTI JOIN delivery_objections USING (rank)
WHERE severity = 'warn'
UNION
SELECT
    device_id,
    concat(
        format('its {} finding was accepted on {}', topic_of(kind), decided_at::DATE),
        ' by ' || decided_by, ': ' || reason
    )
FROM decisions WHERE in_force AND action = 'accept' AND kind <> 'drain'
ORDER BY reason;
