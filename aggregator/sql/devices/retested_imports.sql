-- One row for each imported device whose GPU we have verified since. An import may name a GPU by
-- its index alone, and then all the GPUs that we know on its node must have passed.
CREATE TABLE retested_imports AS
WITH ours AS (
    FROM last_seen ANTI JOIN replacements USING (device_id)
    WHERE source = 'fleetbench' AND sku IS NOT NULL AND vendor IS DISTINCT FROM 'cpu'
)
SELECT
    imported.device_id,
    min(ours.verified_place) AS verified_place,
    min(ours.last_verified_at) AS last_verified_at
FROM last_seen AS imported
JOIN ours ON ours.node = imported.node AND coalesce(ours.pci_bus_id = imported.pci_bus_id, true)
WHERE imported.source <> 'fleetbench'
GROUP BY imported.device_id
HAVING count(ours.verified_place) = count(*)
    -- We may know only some of the node's GPUs. An import has the index nowhere but in its id.
    AND (any_value(imported.pci_bus_id) IS NOT NULL OR count(*) > coalesce(
        try_cast(regexp_extract(imported.device_id, '/index:([0-9]+)$', 1) AS INTEGER), 0
    ));
