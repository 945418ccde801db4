-- One row for each thing that someone accepted or retired, and each step of `drain`.
-- `decided` is decisions/*.parquet.
CREATE TABLE decisions AS
SELECT
    * EXCLUDE (schema_version, cause_code),
    decision_id NOT IN (SELECT undoes FROM decided WHERE action = 'undo') AS in_force,
    cause_code
FROM decided;
