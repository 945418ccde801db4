-- One row for each device: its latest rates beside its peers', in the order of its cases.
SELECT
    number,
    list(as_printed(rate) ORDER BY case_number) AS rates,
    list(as_printed(peer_rate) ORDER BY case_number) AS peer_rates,
    list(printf('%.1f', 100 * (rate / peer_rate - 1))::DOUBLE ORDER BY case_number) AS differences,
    list(severity ORDER BY case_number) AS severities
FROM page_tests
WHERE number BETWEEN $first AND $last
GROUP BY number
