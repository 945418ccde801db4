-- One row for each wrong result, or result with an outvoted digest, that nobody has accepted.
CREATE TABLE unaccepted_wrong_results AS
FROM (FROM failed_results WHERE status = 'wrong' UNION ALL BY NAME FROM outvoted_results) AS bad
WHERE NOT EXISTS (
    FROM accepted
    WHERE kind = 'corruption' AND accepted.device_id = bad.device_id
        AND accepted.case_id = bad.case_id AND accepted.impl = bad.impl
        AND was_seen(place, measured_at, until_place, seen_at)
);
