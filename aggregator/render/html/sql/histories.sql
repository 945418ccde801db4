-- One row for each result that a device's charts show.
-- Each device has `$cases` charts: of its flagged cases, and then of each operation in turn. The
-- worst devices have more. A long history is thinned evenly to about `$points` results, and keeps
-- its first and latest, its onset and its recent failures.
WITH candidates AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY number, op ORDER BY case_number) AS turn_in_op,
        min(rank) OVER (PARTITION BY number) AS worst_rank
    FROM page_tests WHERE status <> 'unsupported' AND NOT is_link(op)
),
ordered AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY number ORDER BY severity, expected IS NULL, rank, turn_in_op, case_number
        ) AS turn,
        worst_rank IS NOT NULL AND dense_rank() OVER (ORDER BY worst_rank) <= $worst_devices AS is_worst
    FROM candidates
),
wanted AS (
    SELECT
        number, case_number, turn, device_id, case_id, impl, since,
        if(is_worst, $most_points, $points) AS points
    FROM ordered WHERE turn <= $cases OR is_worst AND turn <= $worst_cases
),
found AS (
    SELECT
        number, case_number, turn, points, measured_at, status, rate, clock_mhz, temperature_c,
        measured_at = since AS is_onset,
        count(*) OVER test AS results,
        row_number() OVER (test ORDER BY place DESC) - 1 AS age,
        count(*) FILTER (status <> 'ok') OVER (test ORDER BY place DESC) AS later_failures
    FROM counted JOIN wanted USING (device_id, case_id, impl)
    WHERE status = 'ok' OR is_failed(status)
    WINDOW test AS (PARTITION BY number, case_number)
)
SELECT * EXCLUDE (points, later_failures) FROM found
WHERE age % ceil(results / points) = 0 OR age = results - 1 OR is_onset
    OR status <> 'ok' AND later_failures <= points / 2
