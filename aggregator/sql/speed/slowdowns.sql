-- One row for each current series: what its latest result lost. `own_past` is the next step.
CREATE TABLE slowdowns AS
FROM baselines JOIN slowdowns_in('baselines') USING (series_id);
