-- One row for each link that is narrower, older or fewer than its slot can give. How another host
-- is wired is no evidence: many wire sound cards at x8, or at an older generation.
CREATE TABLE weak_links AS
WITH slot_pasts AS (
    -- A card that took the slot of another of its SKU is held to that one's link too.
    SELECT
        facts.node, sku,
        if(now.pci_bus_id IS NULL, device_id, coalesce(facts.pci_bus_id, now.pci_bus_id)) AS slot,
        max(COLUMNS('^(pcie_width|pcie_gen|nvlinks)$'))
    FROM device_facts AS facts JOIN last_seen AS now USING (device_id)
    GROUP BY ALL
),
links AS (
    SELECT now.*, greatest(best_before, observed) AS best_in_slot
    FROM device_readings UNPIVOT (observed FOR link IN (pcie_width, pcie_gen, nvlinks)) AS now
    LEFT JOIN slot_pasts UNPIVOT (best_before FOR link IN (pcie_width, pcie_gen, nvlinks)) AS past
        ON past.link = now.link AND past.slot = coalesce(now.pci_bus_id, now.device_id)
            AND past.node IS NOT DISTINCT FROM now.node AND past.sku IS NOT DISTINCT FROM now.sku
),
-- The other cards count at their best, so that one's fault does not hide another's.
on_nodes AS (
    SELECT
        *,
        count(*) OVER on_node AS cards,
        max(best_in_slot) OVER on_node AS best_on_node,
        observed = max(observed) OVER on_node AS is_like_its_node,
        count(*) OVER (on_node ORDER BY best_in_slot) = 1 AND cards >= fewest_cards_on_a_node()
            AS differs_alone
    FROM links
    WINDOW on_node AS (PARTITION BY link, sku, coalesce(node, device_id))
),
judged AS (
    SELECT
        *,
        CASE
            WHEN link = 'pcie_width'
                THEN greatest(narrowest_wired_link(), if(differs_alone, best_on_node, 0))
            WHEN link = 'pcie_gen' THEN greatest(max_pcie_gen, if(differs_alone, best_on_node, 0))
            WHEN observed > 0 THEN greatest(sku_nvlinks, best_on_node)
            -- With no active link, a card may be the only GPU of a virtual machine.
            WHEN cards > 1 AND NOT is_bridged THEN greatest(sku_nvlinks, best_on_node)
        END AS due,
        greatest(best_in_slot, due) AS expected
    FROM on_nodes LEFT JOIN nvlink_table USING (sku)
)
SELECT
    'health' AS kind,
    -- A virtual machine may also have been given its GPUs without their NVSwitch.
    if(link = 'nvlinks' AND best_on_node = 0, 'warn', 'fail') AS severity,
    -- A generation that a whole node lacks points to its firmware's settings, and not to a card.
    if(link = 'pcie_gen' AND is_like_its_node, 'configure', 'inspect') AS action,
    link AS cause_code,
    CASE link
        WHEN 'pcie_width' THEN format('a PCIe link of x{}, and not x{}', observed, expected)
        WHEN 'pcie_gen' THEN format('a PCIe link of generation {}, and not {}', observed, expected)
        ELSE format('{} active NVLinks, and not {}', observed, expected)
    END || if(best_in_slot = expected, ' as before', '') AS cause,
    device_id, run_id, measured_at, observed, expected, expected AS threshold, cards AS samples,
    true AS is_state
FROM judged
WHERE observed < expected;
