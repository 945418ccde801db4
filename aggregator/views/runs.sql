-- One row for each run.
CREATE VIEW runs AS
SELECT
    run_id,
    any_value(tag) AS tag,
    any_value(source) AS source,
    -- A row is stamped when its case ends, so the start is read from the id where that holds one.
    least(try_strptime(run_id[:15] || '+00', '%Y%m%d-%H%M%S%z'), min(measured_at)) AS started_at,
    max(measured_at) AS ended_at,
    run_id NOT IN (SELECT run_id FROM unfinished) AS finished,
    count(DISTINCT node) AS nodes,
    count(DISTINCT device_id) AS devices,
    count(*) AS expected,
    count(*) FILTER (status = 'ok') AS verified,
    count(*) FILTER (status = 'unsupported') AS unsupported,
    count(*) FILTER (is_failed(status)) AS failed,
    count(*) FILTER (is_missing(status)) AS missing
FROM results
GROUP BY run_id;
