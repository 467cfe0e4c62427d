SELECT timestamp, activity, source, category, value
FROM events
WHERE user_id = $user
ORDER BY timestamp DESC, position DESC, content_hash DESC
LIMIT $size
