-- The results that count, with keys. The keys are hashes, because a fleet's history is grouped
-- several times faster by numbers than by names, and in a fraction of the memory.
CREATE VIEW counted AS
SELECT
    *,
    coalesce(tflops, gb_per_s) AS rate,
    hash(device_id) AS device,
    moment_of(measured_at, run_id) AS moment,
    like_key(sku, case_id, impl, kernel_id, source, method_version) AS alike,
    -- A device's results that may be compared with each other.
    hash(device, alike) AS series,
    -- The same, whatever the kernel.
    hash(device, case_id, impl) AS track
FROM results
WHERE run_id NOT IN (FROM retired_runs);
