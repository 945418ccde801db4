-- One row for each row of a file (`incoming`) that the store (`stored`) does not have yet.
-- Its verdict is 'new', or an error: 'repeated' within the file, or in 'conflict' with the store.
-- Rows are matched by slot: the run_id if there is one, or else the time at the file's precision.
WITH slotted AS (
    SELECT
        *,
        coalesce('run ' || run_id, 'at ' || epoch_us(date_trunc($precision, measured_at))) AS slot
    FROM incoming
),
-- Identical lines count as one result.
distinct_rows AS (
    FROM slotted
    QUALIFY position = min(position) OVER (
        PARTITION BY device_id, case_id, impl, slot, status, rate,
            if(run_id IS NULL, measured_at, NULL)
    )
),
stored_slots AS (
    SELECT
        *,
        unnest(['run ' || run_id, 'at ' || epoch_us(date_trunc($precision, measured_at))]) AS slot
    -- A row that `prune` kept stands twice: in the results, and in the memory of its import.
    FROM (SELECT DISTINCT ON (run_id, device_id, case_id, impl) * FROM stored)
),
compared AS (
    SELECT
        position, device_id, case_id, impl, slot, mine.run_id, mine.measured_at, mine.status,
        count(theirs.status) AS stored_count,
        min(if(mine.status = theirs.status, coalesce(abs(mine.rate / theirs.rate - 1), 0), 1))
            AS distance
    FROM distinct_rows mine LEFT JOIN stored_slots theirs USING (device_id, case_id, impl, slot)
    GROUP BY ALL
),
-- With coarse times, a slot may hold several results. Those closest to a stored rate match first.
judged AS (
    SELECT *, CASE
        WHEN run_id IS NOT NULL AND count(*) OVER in_slot > 1
            AND position > min(position) OVER in_slot THEN 'repeated'
        -- A run of our own was whole once, so an export of it has nothing new.
        WHEN stored_count = 0 AND run_id IN (SELECT unnest($pruned_runs::TEXT[])) THEN 'known'
        WHEN row_number() OVER (in_slot ORDER BY distance, position) > stored_count THEN 'new'
        -- A copy may have been rounded. A missing result never conflicts with a stored one.
        WHEN distance <= 0.005 OR status IN ('lost', 'pending') THEN 'known'
        ELSE 'conflict'
    END AS verdict
    FROM compared
    WINDOW in_slot AS (PARTITION BY device_id, case_id, impl, slot)
),
-- Rows with no run_id get one: each device's first result of a day goes in run 01, and so on.
rounds AS (
    SELECT device_id, case_id, impl, run_id[:8] AS day, max(run_id[14:]::BIGINT) AS last_round
    FROM (
        SELECT device_id, case_id, impl, run_id FROM stored
        UNION ALL
        SELECT device_id, case_id, impl, run_id FROM incoming
    )
    WHERE regexp_full_match(run_id, '[0-9]{8}-csv-[0-9]{1,15}')
    GROUP BY ALL
)
SELECT
    position,
    verdict,
    coalesce(
        run_id, printf('%s-csv-%02d', day, coalesce(last_round, 0) + row_number() OVER in_day)
    ) AS run_id,
    -- Results with the same time are moved a microsecond apart, so that one of them is the latest.
    measured_at + to_microseconds(stored_count + row_number() OVER same_time - 1) AS measured_at
FROM (SELECT *, strftime(measured_at, '%Y%m%d') AS day FROM judged WHERE verdict <> 'known') AS new
LEFT JOIN rounds USING (device_id, case_id, impl, day)
WINDOW
    in_day AS (
        PARTITION BY device_id, case_id, impl, day, new.run_id ORDER BY new.measured_at, position
    ),
    same_time AS (PARTITION BY device_id, case_id, impl, new.measured_at ORDER BY position)
ORDER BY position
