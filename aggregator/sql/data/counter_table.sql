-- One row for each running total whose growth is judged. Between two readings it may grow by
-- `usual`, or by `usual_hourly` for each hour if that is more. More than that warns, and more than
-- `most` and `most_hourly` fails. Where those are NULL, it never fails.
CREATE VIEW counter_table AS
FROM (VALUES
    ('hw_thermal_s', 'health', 'heat', 0, 0, 0, 0, 'overheating: its hardware slowed it for {} s'),
    ('power_brake_s', 'health', 'power_brake', 0, 0, 0, 0, 'the power brake was on for {} s'),
    -- Sound cards count up to a second as their driver loads, and moments now and then.
    ('sw_thermal_s', 'health', 'hot_job', 10, 36, NULL, NULL, 'throttled by heat for {} s'),
    (
        'ecc_corrected_lifetime', 'health', 'ecc_corrected',
        most_corrected_in_a_case(), most_corrected_in_a_case(), NULL, NULL,
        '{} corrected ECC errors'
    ),
    (
        'pcie_replays_since_load', 'health', 'pcie_replays',
        usual_replays_a_minute(5), 60 * usual_replays_a_minute(5),
        most_replays_a_minute(), 60 * most_replays_a_minute(), '{} PCIe replays'
    ),
    -- DCGM fails any recovery, and 100 CRC errors a second. A replay mends such an error.
    ('nvlink_recoveries', 'link', 'nvlink_recoveries', 0, 0, 0, 0, 'NVLink recoveries: {}'),
    ('nvlink_crc_errors', 'link', 'nvlink_crc', 10, 10, 6000, 360000, '{} NVLink CRC errors'),
    ('nvlink_replays', 'link', 'nvlink_replays', 10, 10, 6000, 360000, '{} NVLink replays'),
    -- A port also goes down when its switch restarts, so gpud waits for three flaps. The limits on
    -- errors are NVSentinel's.
    ('port_downs', 'link', 'port_flaps', 0, 0, 2, 0, 'flaps: {}'),
    ('port_errors', 'link', 'port_errors', 0, 0, 0, 0, 'integrity errors and overruns: {}'),
    ('port_symbol_errors', 'link', 'port_errors', 120, 120, 120, 120, '{} symbol errors')
) AS known (counter, kind, cause_code, usual, usual_hourly, most, most_hourly, words);
