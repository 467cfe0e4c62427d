SELECT count(COLUMNS(* EXCLUDE (user_id, timestamp, activity, source, bucket, content_hash, extra_hash, batch, layout))) > 0
FROM events
WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
