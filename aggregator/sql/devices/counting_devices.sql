-- One row for each device of which any running total has been above 0.
CREATE TABLE counting_devices AS
SELECT DISTINCT device_id FROM telling_results
WHERE sw_thermal_s > 0 OR hw_thermal_s > 0 OR power_brake_s > 0 OR ecc_corrected_lifetime > 0
    OR pcie_replays_since_load > 0
    OR nvlink_replays > 0 OR nvlink_recoveries > 0 OR nvlink_crc_errors > 0
    OR ports IS NOT NULL AND list_max(port_downs || port_errors || port_symbol_errors) > 0;
