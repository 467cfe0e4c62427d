-- The staged rows of one source that are compared with its history, for a sample of the users. Of an export that goes
-- on past the stored events, only the later rows count: the earlier ones would hide a change.
WITH offered AS NOT MATERIALIZED (
    SELECT staged.*, export
    FROM staged JOIN deliveries USING (delivery)
    WHERE source = $source AND NOT is_repeat AND bucket < $end_bucket
),
continuing AS (
    SELECT export FROM offered WHERE epoch_us(timestamp) > $newest GROUP BY export HAVING count(DISTINCT bucket) >= $min_users
)
FROM offered WHERE epoch_us(timestamp) > $newest OR export NOT IN (FROM continuing)
