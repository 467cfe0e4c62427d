-- The users of each word of the text columns, for a range of buckets. Each distinct text is split once.
WITH written AS MATERIALIZED (
    SELECT DISTINCT user_id, unnest([{value}]) AS text
    FROM events
    WHERE bucket >= $first_bucket AND bucket < $end_bucket AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
),
split AS (
    SELECT text, unnest(regexp_extract_all(lower(text), $word)[:$most]) AS value FROM (SELECT DISTINCT text FROM written)
)
SELECT value, count(DISTINCT user_id) AS users, 0::BIGINT AS events
FROM written JOIN split USING (text)
GROUP BY value
HAVING count(DISTINCT user_id) >= $min_users
