-- One row for each run.
CREATE VIEW runs AS
SELECT
    run_id,
    any_value(tag) AS tag,
    any_value(source) AS source,
    coalesce(start_in(run_id), min(measured_at)) AS started_at,
    max(measured_at) AS ended_at,
    run_id NOT IN (SELECT run_id FROM unfinished) AS finished,
    run_id IN (SELECT run_id FROM retired_runs) AS retired,
    -- Over a long history, the names themselves would fill the memory.
    count(DISTINCT if(node IS NULL, NULL, hash(node))) AS nodes,
    count(DISTINCT hash(device_id)) AS devices,
    count(*) AS expected,
    count(*) FILTER (status_of(op, status) = 'ok') AS verified,
    count(*) FILTER (status = 'unsupported') AS unsupported,
    count(*) FILTER (is_failed(status)) AS failed,
    count(*) FILTER (is_missing(status)) AS missing,
    count(*) FILTER (status_of(op, status) = 'read') AS read
FROM results
GROUP BY run_id;
