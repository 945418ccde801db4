-- One row for each device with a lowered power limit. A cap that like devices share is a warning.
CREATE TABLE power_caps AS
SELECT
    'health' AS kind, if(is_shared, 'warn', 'fail') AS severity,
    'configure' AS action, 'power_limit' AS cause_code,
    coalesce(is_capped(power_limit_w, default_power_limit_w), false) AS is_under_default,
    if(is_under_default, default_power_limit_w, earlier_w) AS expected,
    'lower power limit: '
        || figures(power_limit_w, expected, 'W', if(is_under_default, 'default', 'was')) AS cause,
    device_id, run_id, measured_at, power_limit_w AS observed, 'W' AS unit, devices AS samples,
    true AS is_state
FROM capped_devices;
