-- For each export, how many distinct users or activities it has, and how many of them are known: stored, or in one of
-- the exports that have $passed. Beside them, how many of a usual recent day's were known before that day.
WITH recent AS MATERIALIZED (
    SELECT DISTINCT {key} AS key, day FROM history WHERE day >= $first_day
),
offered AS MATERIALIZED (
    SELECT DISTINCT {key} AS key, export FROM judged
),
seen AS MATERIALIZED (
    SELECT {key} AS key, min(day) AS first_day FROM history GROUP BY ALL
),
usual AS (
    SELECT coalesce(median(known), 0) AS usual_known, coalesce(median(known / keys), 0) AS usual_share
    FROM (
        SELECT count(*) AS keys, count(*) FILTER (first_day < day) AS known
        FROM recent JOIN seen USING (key)
        WHERE day > $first_day
        GROUP BY day
    )
)
SELECT
    export,
    count(*) AS keys,
    count(*) FILTER (key IN (SELECT key FROM seen UNION SELECT key FROM offered WHERE export IN $passed)) AS known,
    usual_known,
    usual_share
FROM offered, usual
GROUP BY ALL
