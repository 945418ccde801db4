-- One row for each row of `regressions` that the shown devices make.
CREATE VIEW shown_regressions AS
WITH shown AS (
    FROM open_findings ANTI JOIN hidden_devices USING (device_id)
    WHERE coalesce(since >= getvariable('began_since')::TIMESTAMPTZ, true)
)
FROM regressions_in('shown');
