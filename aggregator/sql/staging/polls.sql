-- One row for each output digest of a ballot on which devices disagree.
CREATE VIEW polls AS
WITH votes AS (
    SELECT ballot_of(results) AS ballot, output_digest
    FROM results ANTI JOIN (SELECT run_id FROM run_order WHERE NOT is_counted) USING (run_id)
    WHERE is_vote(results)
)
SELECT
    ballot, output_digest, hash(ballot, hash(output_digest)) AS poll,
    sum(count(*)) OVER (PARTITION BY ballot) - count(*) AS rival_rows,
    -- A device votes once a run, so rows bound the devices from both sides. That settles a
    -- landslide, and spares nearly every row the exact count.
    count(*) > 2 * rival_rows * (SELECT max(results) FROM series_stats) AS is_landslide
FROM votes
GROUP BY ballot, output_digest
QUALIFY rival_rows > 0;
