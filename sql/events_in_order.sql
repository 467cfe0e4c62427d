SELECT * FROM events ORDER BY bucket, user_id, timestamp
