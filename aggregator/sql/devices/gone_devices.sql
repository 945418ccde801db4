-- One row for each device that was gone from a node that answered, and has not answered since.
CREATE TABLE gone_devices AS
WITH absences AS (
    SELECT device_id, reason_code, last_place AS place, last_at AS gone_at
    FROM device_facts WHERE reason_code IN ('device_gone', 'left_out')
    UNION ALL
    SELECT device_id, 'left_out', place, began_at FROM left_out_of_imports
),
unanswered AS (
    SELECT absences.*, node
    FROM absences JOIN last_seen USING (device_id)
    -- A device may also go in the middle of a run, after its first results.
    WHERE answered_place IS NULL OR absences.place > answered_place
        OR absences.place = answered_place AND gone_at > answered_at
),
-- A result that is only left out does not say whether the whole node was silent.
answering_nodes AS (
    SELECT node, max(answered_place) AS answered_place
    FROM last_seen ANTI JOIN (SELECT device_id, place FROM unanswered) USING (device_id, place)
    GROUP BY node
)
SELECT device_id, node, max(place) AS place, max(gone_at) AS gone_at
FROM unanswered LEFT JOIN answering_nodes USING (node)
WHERE reason_code = 'device_gone' OR answered_place >= place
GROUP BY device_id, node;
