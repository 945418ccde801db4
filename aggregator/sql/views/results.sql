-- One row for each run, device, case and implementation.
-- `published` is results/**/*.parquet. `unfinished` is the runs that are under way or were cut off.
CREATE VIEW results AS
SELECT * REPLACE (
    -- Imports and releases before 0.2.0 stored neither of these. This is the only place that reads
    -- a reason's words or a case's id, and those releases' words will not change.
    coalesce(reason_code, CASE status
        WHEN 'ok' THEN NULL
        WHEN 'wrong' THEN 'mismatch'
        WHEN 'unsupported' THEN 'unsupported'
        WHEN 'busy' THEN 'in_use'
        WHEN 'pending' THEN 'unfinished'
        WHEN 'timeout' THEN 'hang'
        WHEN 'lost' THEN CASE
            WHEN source <> 'fleetbench' OR reason IS NULL THEN 'left_out'
            WHEN reason LIKE 'the device was not there %' THEN 'left_out'
            WHEN reason LIKE '%cannot be killed%' THEN 'unkillable'
            WHEN regexp_matches(
                reason, '^(the node no longer|the driver cannot|expected |Ray counts |a GPU is on)'
            ) THEN 'device_gone'
            ELSE 'node_gone'
        END
        ELSE CASE
            WHEN source <> 'fleetbench' THEN 'crash'
            WHEN regexp_matches(reason, 'but (NVML|CUDA|HIP) does not') THEN 'driver'
            WHEN sku IS NULL OR regexp_matches(
                reason, 'is not installed;|on the PCI bus|/dev/kfd|install fleetbench|^Ray does not'
            ) THEN 'setup'
            ELSE 'crash'
        END
    END) AS reason_code,
    coalesce(burn_s, try_cast(regexp_extract(case_id, '-burn([0-9.]+)', 1) AS DOUBLE)) AS burn_s
)
FROM (FROM published UNION ALL FROM unfinished);
