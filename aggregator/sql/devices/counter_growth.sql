-- One row for each reading of a running total that has ever been above 0, with its growth since the
-- reading before. A total that falls was reset, and did not grow. The rows begin at the last run
-- that verified the device and saw no more than usual growth, as that ends what came before.
CREATE TABLE counter_growth AS
WITH their_results AS MATERIALIZED (
    SELECT
        device_id, place, sw_thermal_s, hw_thermal_s, power_brake_s, ecc_corrected_lifetime,
        pcie_replays_since_load, nvlink_replays, nvlink_recoveries, nvlink_crc_errors,
        ports, port_downs, port_errors, port_symbol_errors,
        bool_or(status = 'ok' AND NOT is_passive(op) AND NOT is_link(op)) AS is_verified,
        bool_or(burn_s > 0 AND was_loaded(op, status)) AS has_burned,
        max(measured_at) AS measured_at, max(trusted_at) AS trusted_at
    FROM telling_results SEMI JOIN counting_devices USING (device_id)
    GROUP BY ALL
),
each_port AS (
    SELECT * EXCLUDE (ports, port_downs, port_errors, port_symbol_errors),
        unnest(ports) AS port, unnest(port_downs) AS port_downs, unnest(port_errors) AS port_errors,
        unnest(port_symbol_errors) AS port_symbol_errors
    FROM their_results
),
totals AS (
    SELECT *, '' AS port FROM their_results UNPIVOT (total FOR counter IN (
        sw_thermal_s, hw_thermal_s, power_brake_s, ecc_corrected_lifetime, pcie_replays_since_load,
        nvlink_replays, nvlink_recoveries, nvlink_crc_errors
    ))
    UNION ALL BY NAME
    FROM each_port UNPIVOT (total FOR counter IN (port_downs, port_errors, port_symbol_errors))
),
in_runs AS (
    SELECT
        device_id, counter, port, run_id, place, min(total) AS lowest, max(total) AS highest,
        bool_or(is_verified) AS is_verified, bool_or(has_burned) AS has_burned,
        max(measured_at) AS measured_at, read_time(max(trusted_at), started_at) AS read_at
    FROM totals JOIN run_order USING (place)
    GROUP BY device_id, counter, port, run_id, place, started_at
    QUALIFY max(highest) OVER (PARTITION BY device_id, counter, port) > 0
),
grown AS (
    SELECT
        device_id, counter, port, run_id, measured_at, is_verified,
        row_number() OVER in_time AS turn,
        lag(run_id) OVER in_time AS run_before,
        coalesce(epoch(read_at - lag(read_at) OVER in_time) / 3600, 0) AS hours,
        highest - least(lowest, lag(highest) OVER in_time) AS growth,
        growth > greatest(usual, usual_hourly * hours)
            -- Our own burn is no job, and `hot_burns` judges its heat.
            AND NOT (cause_code = 'hot_job' AND has_burned IS true) AS is_unusual
    FROM in_runs JOIN counter_table USING (counter)
    WINDOW in_time AS (PARTITION BY device_id, counter, port ORDER BY read_at, place)
)
FROM grown
QUALIFY turn >= max(if(is_verified AND NOT is_unusual, turn, 0))
    OVER (PARTITION BY device_id, counter, port);
