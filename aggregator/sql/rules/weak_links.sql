-- One row for each link that is narrower, older or fewer than it was in the same slot, or than on
-- like devices. Some hosts wire every card at x8, so a difference from other nodes alone is a
-- warning.
CREATE TABLE weak_links AS
WITH best_in_slot AS (
    SELECT
        device_id, max(earlier.pcie_width) AS pcie_width, max(earlier.pcie_gen) AS pcie_gen,
        max(earlier.nvlinks) AS nvlinks
    FROM device_facts AS earlier JOIN device_readings AS now USING (device_id)
    WHERE earlier.node IS NOT DISTINCT FROM now.node
        AND coalesce(earlier.pci_bus_id = now.pci_bus_id, true)
    GROUP BY device_id
),
compared AS (
    SELECT
        *,
        count(*) OVER on_node AS cards_on_node,
        max(observed) OVER on_node AS best_on_node,
        -quantile_disc(-observed, 0.5) OVER like_devices AS usual,
        count(*) OVER like_devices AS devices,
        if(link = 'pcie_width', narrowest_wired_link(), 0) AS least_wired
    FROM device_readings UNPIVOT (observed FOR link IN (pcie_width, pcie_gen, nvlinks)) AS now
    LEFT JOIN best_in_slot UNPIVOT (best_before FOR link IN (pcie_width, pcie_gen, nvlinks)) AS past
        USING (device_id, link)
    WINDOW
        on_node AS (PARTITION BY link, sku, coalesce(node, device_id)),
        like_devices AS (PARTITION BY link, sku, peer_labels)
)
SELECT
    'health' AS kind,
    CASE
        WHEN observed < greatest(best_before, best_on_node) THEN 'fail'
        -- Too few lanes fail, unless that is how like cards, or all cards of this node, are wired.
        WHEN link = 'pcie_width' AND (devices = 1 OR observed < usual)
            AND (cards_on_node = 1 OR observed < least(usual, least_wired)) THEN 'fail'
        ELSE 'warn'
    END AS severity,
    -- A generation that a whole node has lost points to its firmware's settings, and not to a card.
    if(
        link = 'pcie_gen' AND observed = best_on_node AND observed < best_before,
        'configure', 'inspect'
    ) AS action,
    link AS cause_code,
    greatest(best_before, best_on_node, usual, least_wired) AS expected,
    CASE link
        WHEN 'pcie_width' THEN format('a PCIe link of x{}, and not x{}', observed, expected)
        WHEN 'pcie_gen' THEN format('a PCIe link of generation {}, and not {}', observed, expected)
        ELSE format('{} active NVLinks, and not {}', observed, expected)
    END || if(best_before = expected, ' as before', '') AS cause,
    device_id, run_id, measured_at, observed, expected AS threshold, devices AS samples,
    true AS is_state
FROM compared
WHERE observed < expected;
