-- One row for each device: its node's labels, as in its latest result.
-- A gate cannot see the cluster's labels, so after one, those of the node's last other run stand.
CREATE TABLE device_labels AS
WITH gates AS MATERIALIZED (SELECT run_id FROM decisions WHERE action = 'gate'),
gated AS MATERIALIZED (SELECT device_id, node FROM last_seen SEMI JOIN gates USING (run_id)),
before_gates AS MATERIALIZED (
    SELECT DISTINCT ON (gated.device_id) gated.device_id, series_id, place, measured_at
    FROM gated JOIN last_results USING (node) ANTI JOIN gates USING (run_id)
    ORDER BY place DESC, measured_at DESC, series_id
),
wanted AS MATERIALIZED (
    FROM before_gates
    UNION ALL
    SELECT device_id, series_id, place, measured_at FROM last_seen
    ANTI JOIN before_gates USING (device_id)
)
SELECT wanted.device_id, labels, run_id AS labels_run_id, place AS labels_place
FROM results_at('wanted') JOIN wanted USING (series_id, place);
