-- The words of the text columns that most users have. Each distinct text is split once.
WITH written AS MATERIALIZED (
    SELECT DISTINCT user_id, unnest([{columns}]) AS text
    FROM events
    WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
),
split AS (
    SELECT text, unnest(regexp_extract_all(lower(text), $word)[:$most]) AS word FROM (SELECT DISTINCT text FROM written)
)
SELECT word, count(DISTINCT user_id) AS users
FROM written JOIN split USING (text)
GROUP BY word
HAVING count(DISTINCT user_id) >= $min_users
ORDER BY users DESC, word
LIMIT $size
