-- The events that the last run could not see: ingested since, or dated after its cut-off.
-- Each half can skip the older files, which one scan with an OR could not.
SELECT user_id, activity FROM events WHERE batch > $last_batch AND epoch_us(timestamp) < $until
UNION ALL
SELECT user_id, activity FROM events
WHERE batch <= $last_batch AND epoch_us(timestamp) >= $last_as_of AND epoch_us(timestamp) < $until
