SELECT user_id
FROM events
WHERE epoch_us(timestamp) < $until
GROUP BY user_id
HAVING count(*) >= $min_events
