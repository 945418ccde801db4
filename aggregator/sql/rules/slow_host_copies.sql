-- One row for each host copy that is far under what its PCIe link carries. A switch above the card
-- may be the narrower part by design, so only a very large shortfall counts.
CREATE TABLE slow_host_copies AS
WITH copies AS (
    SELECT
        *,
        -- In GB/s. A lane carries 0.25 at generation 1, and about twice that at each later one.
        pcie_width * 2 ** (pcie_gen - 3) * if(pcie_gen < 3, 1, 128 / 130) AS link_rate
    FROM last_results SEMI JOIN (FROM speed_checks WHERE NOT is_accepted) USING (series_id)
    WHERE op = 'host-copy' AND is_current
)
SELECT
    'reference' AS kind, 'fail' AS severity, 'inspect' AS action, 'host_link' AS cause_code,
    format('far under its link, PCIe {} x{}', pcie_gen, pcie_width) AS cause,
    device_id, comparison_key, run_id, measured_at,
    rate AS observed, link_rate AS expected, 1 AS samples,
    least_link_share() * link_rate AS threshold
FROM copies
WHERE observed < threshold;
