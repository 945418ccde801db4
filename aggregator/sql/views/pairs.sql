-- One row for each device and case of two runs, as in: FROM pairs('<run_id>', '<run_id>').
CREATE MACRO pairs(before_run, after_run) AS TABLE
FROM pairs_of([before_run], [after_run]);
