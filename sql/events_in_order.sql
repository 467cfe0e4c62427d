SELECT * FROM events ORDER BY bucket, hash(user_id), timestamp
