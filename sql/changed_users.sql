-- Users with an event that the last run could not see: ingested since, or dated after its cut-off.
SELECT DISTINCT user_id FROM events
WHERE (batch > $last_batch OR timestamp >= make_timestamptz($last_as_of::BIGINT)) AND epoch_us(timestamp) < $until
