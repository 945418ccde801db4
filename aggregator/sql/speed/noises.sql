-- One row for each `comparison_key`: the noise of its series, pooled over like devices, and the
-- limit that follows. It comes from early results, so tonight's scatter never widens tonight's
-- limit.
CREATE TABLE noises AS
SELECT
    comparison_key,
    median(own_noise) AS noise,
    greatest(history_limit(noise, sum(steps)), least_limit_of(op)) AS slow_limit
FROM levels JOIN workloads USING (comparison_key)
GROUP BY comparison_key, op
HAVING sum(steps) >= fewest_noise_steps();
