-- The activities that most users did, so that one busy user cannot put anything in.
SELECT activity, count(*) AS users, sum(events)::BIGINT AS events
FROM (
    SELECT activity, user_id, count(*) AS events
    FROM events
    WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
    GROUP BY ALL
)
GROUP BY activity
HAVING count(*) >= $min_users AND sum(events) >= $min_events
ORDER BY users DESC, events DESC, activity
LIMIT $size
