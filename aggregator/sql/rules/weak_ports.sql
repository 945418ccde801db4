-- One row for each InfiniBand or RoCE port that is down, slow or gone. A port is held against its
-- own past, so one that was never in use is normal. It goes by its GPU's slot, and so keeps that
-- past when the card is swapped.
CREATE TABLE weak_ports AS
WITH sightings AS MATERIALIZED (
    SELECT
        node, pci_bus_id, first_place, last_turn, last_at,
        unnest(ports) AS port, unnest(port_gbps) AS gbps
    FROM device_facts
),
slots AS (
    SELECT node, pci_bus_id, max(last_turn) AS slot_turn
    FROM device_facts WHERE ports IS NOT NULL GROUP BY ALL
),
pasts AS (
    SELECT
        node, pci_bus_id, port,
        arg_max(gbps, (last_turn, last_at)) AS gbps, max(gbps) AS best_gbps,
        arg_max(last_at, (sightings.gbps, last_at)) AS clean_at,
        min(first_place) AS came_in, max(last_turn) AS port_turn
    FROM sightings GROUP BY ALL
),
ports_now AS (
    SELECT
        *,
        port_turn < slot_turn AS is_unlisted,
        if(is_unlisted, 0, gbps) AS observed
    FROM pasts JOIN slots USING (node, pci_bus_id)
    -- One that is no longer listed may have a new name, or be nearest to another GPU now.
    QUALIFY NOT is_unlisted OR port_turn = max(port_turn) OVER (PARTITION BY node, port)
        AND max(came_in) OVER (PARTITION BY node, pci_bus_id) <= port_turn.place
),
compared AS (
    SELECT
        *,
        count(*) OVER alike AS nodes,
        count(*) FILTER (observed < best_gbps) OVER alike AS nodes_worse,
        count(*) OVER (alike ORDER BY observed) AS nodes_as_slow,
        quantile_disc(observed, 0.5) OVER alike AS usual_gbps,
        observed < best_gbps AS is_worse,
        -- What most nodes lose together is the network's doing, and draining them mends nothing.
        is_worse AND nodes_worse >= greatest(fewest_like_devices(), nodes / 2) AS is_shared,
        if(is_worse, best_gbps, usual_gbps) AS expected
    FROM ports_now JOIN (SELECT device_id, node, pci_bus_id, sku FROM device_readings)
        USING (node, pci_bus_id)
    WINDOW alike AS (PARTITION BY sku, pci_bus_id, port)
)
SELECT
    'link' AS kind,
    -- A port that was up when it was last listed may only be hidden from a container.
    if(gbps < best_gbps AND NOT is_shared, 'fail', 'warn') AS severity,
    if(is_shared, 'configure', 'inspect') AS action,
    if(observed = 0, 'port_down', 'port_rate') AS cause_code,
    format(
        'port {} {}, and not at {:g} Gb/s as {}', port,
        CASE
            WHEN is_unlisted THEN 'is gone'
            WHEN observed = 0 THEN 'is down'
            ELSE format('is at {:g}', observed)
        END,
        expected, if(is_worse, 'before', 'on most like nodes')
    ) || if(is_shared, ', here and on most like nodes', '') AS cause,
    device_id, run_id, slot_turn.read_at AS measured_at, observed, expected, expected AS threshold,
    'Gb/s' AS unit, nodes AS samples, true AS is_state, if(is_worse, clean_at, NULL) AS clean_at
FROM compared JOIN run_order ON place = slot_turn.place
WHERE is_worse OR observed < usual_gbps AND nodes_as_slow <= nodes / 4;
