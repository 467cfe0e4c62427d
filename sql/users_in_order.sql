SELECT user_id FROM events WHERE epoch_us(timestamp) < $until GROUP BY bucket, user_id ORDER BY bucket, user_id
