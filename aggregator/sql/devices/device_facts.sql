-- One row for each device and combination of the facts below, with the first and the last run that
-- had it. These facts seldom change, so a device's whole history makes only a few rows.
CREATE TABLE device_facts AS
WITH combinations AS (
    SELECT
        device_id, source, node, pci_bus_id, vendor, status, reason_code, node_is_whole,
        is_passive(op) AS passive, only_copies(op, source) AS only_copies,
        pcie_width, pcie_gen, max_pcie_gen, nvlinks, ports, port_gbps,
        power_limit_w, default_power_limit_w, ecc_enabled,
        min(place) AS first_place,
        max(place) AS last_place,
        max(trusted_at) AS last_at
    FROM counted
    GROUP BY ALL
),
with_run_ends AS (
    SELECT *, max(last_at) OVER (PARTITION BY device_id, last_place) AS run_end FROM combinations
)
SELECT
    facts.* EXCLUDE (vendor, status, pcie_gen, pcie_width, run_end),
    if(passive AND facts.status = 'ok', 'read', facts.status) AS status,
    NOT (passive OR is_missing(facts.status)) AS is_loaded,
    -- An idle link slows down, and on AMD's cards it may narrow too.
    if(is_loaded AND NOT only_copies, pcie_gen, NULL) AS pcie_gen,
    if(is_loaded AND NOT only_copies OR vendor = 'nvidia', pcie_width, NULL) AS pcie_width,
    -- All facts of a device's last run share this, and it sorts them from the oldest run.
    (read_time(run_end, started_at), last_place)::STRUCT(read_at TIMESTAMPTZ, place INTEGER)
        AS last_turn
FROM with_run_ends AS facts JOIN run_order ON place = last_place;
