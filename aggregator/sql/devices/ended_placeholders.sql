-- One row for each placeholder that no longer stands for anything.
-- A placeholder is a device with no SKU: a card that `--expect` asks for and its node lacks, or one
-- that could not say what it is. Once that is mended, the card reports under an id of its own.
CREATE TABLE ended_placeholders AS
WITH placeholders AS (
    SELECT
        device_id, last_seen.node, last_seen.status,
        gone.place IS NOT NULL AS is_gone,
        due_place IS NULL AS was_only_read,
        coalesce(gone.place, last_seen.place) AS place
    FROM last_seen LEFT JOIN gone_devices AS gone USING (device_id)
    -- An import may give verified results with no SKU. Such a device is real.
    WHERE sku IS NULL AND verified_place IS NULL
),
nodes_since AS (
    SELECT
        node,
        max(last_place) FILTER (status = 'ok') AS passed_place,
        max(last_place) FILTER (node_is_whole AND is_loaded) AS whole_place,
        max(last_place) FILTER (status = 'read') AS read_place,
        max(last_place) FILTER (node_is_whole AND status = 'read') AS read_whole_place
    FROM device_facts WHERE node IN (SELECT node FROM placeholders)
    GROUP BY node
),
-- A card that only takes the slot of another of its SKU does not add to its node's count.
additions AS (
    FROM stays
    WHERE has_answered AND NOT EXISTS (
        FROM replacements JOIN last_seen AS old USING (device_id)
        WHERE replaced_by = stays.device_id AND old.sku = stays.sku
    )
),
counted_up AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY node, place, is_gone ORDER BY device_id) AS cards_needed,
        (
            SELECT count(*) FROM additions
            WHERE additions.node = placeholders.node AND came_in > place
        ) AS cards_added
    FROM placeholders
)
SELECT device_id
FROM counted_up JOIN nodes_since USING (node)
-- A missing card is back when its node has gained one, or has all that an `--expect` file asks for.
-- Any other fault of a placeholder is its node's, such as a driver's, and ends when the node
-- passes.
WHERE if(is_gone, cards_added >= cards_needed OR whole_place > place, passed_place > place)
    -- A reading of health ends only what such readings found.
    OR was_only_read AND if(is_gone, read_whole_place, read_place) > place;
