-- Each activity's name: the one that most users have, if that is above the vocabulary's floor.
SELECT activity, first(activity_name ORDER BY users DESC, activity_name) AS name
FROM (
    SELECT activity, activity_name, count(DISTINCT user_id) AS users
    FROM events
    WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until AND activity_name IS NOT NULL
    GROUP BY ALL
)
WHERE users >= $min_users
GROUP BY activity
