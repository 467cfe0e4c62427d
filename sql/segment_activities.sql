-- For each segment, the activities that its users do more often than users at large: `share` of the segment did it,
-- which is `lift` times the share overall. They are ranked by share × log(lift), so that rarities do not win.
-- The excess must be four standard errors: among thousands of activities, some are ahead by chance alone.
WITH done AS (
    SELECT segment, activity, name, count(DISTINCT user_id) AS users
    FROM events JOIN members USING (user_id) JOIN activities USING (activity)
    WHERE bucket < $end_bucket AND epoch_us(timestamp) < $until
    GROUP BY ALL
),
sizes AS (
    SELECT segment, count(*) AS size, sum(count(*)) OVER () AS everyone FROM members GROUP BY segment
),
shares AS (
    SELECT
        segment,
        activity,
        name,
        users,
        users / size AS share,
        sum(users) OVER (PARTITION BY activity) / everyone AS overall,
        share / overall AS lift,
        sqrt(overall * (1 - overall) * (1 / size - 1 / everyone)) AS standard_error
    FROM done JOIN sizes USING (segment)
)
SELECT segment, list({activity: activity, name: name, share: share, lift: lift} ORDER BY share * ln(lift) DESC, activity)[:$size] AS activities
FROM shares
WHERE users >= $min_users AND share - overall > 4 * standard_error
GROUP BY segment
