-- One row for each device whose ECC mode is not that of most like devices. At a tie, on is usual.
-- Hosts that have always had the other mode, and are not rare, were set up so on purpose.
CREATE TABLE mixed_ecc_modes AS
WITH nodes_with_both AS (
    SELECT facts.node, sku FROM device_facts AS facts JOIN last_seen USING (device_id)
    GROUP BY ALL HAVING count(DISTINCT ecc_enabled) > 1
),
like_devices AS (
    SELECT
        sku, peer_labels, count(ecc_enabled) AS devices, count(*) FILTER (ecc_enabled) AS with_ecc
    FROM device_readings GROUP BY ALL
),
compared AS (
    SELECT
        *,
        2 * with_ecc >= devices AS is_usually_on,
        least(with_ecc, devices - with_ecc) < rare_share() * devices AS is_rare
    FROM device_readings JOIN like_devices USING (sku, peer_labels)
)
SELECT
    'health' AS kind, 'warn' AS severity, 'configure' AS action, 'ecc_mode' AS cause_code,
    format('ECC is {}, unlike on most like devices', if(ecc_enabled, 'on', 'off')) AS cause,
    device_id, run_id, measured_at, ecc_enabled::INTEGER AS observed, devices AS samples,
    true AS is_state
FROM compared
WHERE ecc_enabled <> is_usually_on AND (is_rare OR EXISTS (
    FROM nodes_with_both AS mixed
    WHERE mixed.node IS NOT DISTINCT FROM compared.node AND mixed.sku = compared.sku
));
