-- Users with an event that the last run could not see: ingested since, or dated after its cut-off.
-- Each half can skip the older files, which one scan with an OR could not.
SELECT user_id FROM events WHERE batch > $last_batch AND epoch_us(timestamp) < $until
UNION
SELECT user_id FROM events WHERE epoch_us(timestamp) >= $last_as_of AND epoch_us(timestamp) < $until
