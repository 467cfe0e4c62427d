-- The last days on which the source had events.
SELECT day, count(*) AS events FROM history GROUP BY day ORDER BY day DESC LIMIT $days
