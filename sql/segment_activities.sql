-- For each segment, the activities that its users do more often than users at large: `share` of the segment did it,
-- which is `lift` times the share overall. They are ranked by share × log(lift), so that rarities do not win.
WITH done AS (
    SELECT segment, activity, count(DISTINCT user_id) AS users
    FROM events JOIN members USING (user_id) SEMI JOIN activities USING (activity)
    WHERE bucket < $end_bucket AND epoch_us(timestamp) < $until
    GROUP BY ALL
),
sizes AS (
    SELECT segment, count(*) AS size FROM members GROUP BY segment
),
shares AS (
    SELECT
        segment,
        activity,
        users,
        users / size AS share,
        share / (sum(users) OVER (PARTITION BY activity) / (SELECT count(*) FROM members)) AS lift
    FROM done JOIN sizes USING (segment)
)
SELECT segment, list({activity: activity, share: share, lift: lift} ORDER BY share * ln(lift) DESC, activity)[:$size] AS activities
FROM shares
WHERE users >= $min_users AND lift > 1
GROUP BY segment
