-- The users and the events of each value of a column, for a range of buckets. Ranges share no user, so counts add up.
SELECT value, count(*) AS users, sum(events)::BIGINT AS events
FROM (
    SELECT {value} AS value, user_id, count(*) AS events
    FROM events
    WHERE bucket >= $first_bucket AND bucket < $end_bucket AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
    GROUP BY ALL
)
WHERE value IS NOT NULL
GROUP BY value
HAVING count(*) >= $min_users
