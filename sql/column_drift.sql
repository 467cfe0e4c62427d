-- For each export, how full one column is and how large its numbers are, against the same activities in the source's
-- recent events. {filled} is 1 or 0, and {size} is the logarithm of a number's size.
WITH recent AS MATERIALIZED (
    SELECT activity, {filled} AS filled, {size} AS size FROM history WHERE day >= $first_day AND batch >= $first_batch
),
by_activity AS (
    SELECT activity, avg(filled) AS its_filled, avg(size) AS its_size FROM recent GROUP BY activity
),
overall AS (
    SELECT avg(filled) AS any_filled, avg(size) AS any_size FROM recent
)
SELECT
    export,
    avg(filled) AS filled,
    coalesce(avg(coalesce(its_filled, any_filled)), 0) AS usually_filled,
    CASE WHEN count(DISTINCT bucket) FILTER (size - its_size IS NOT NULL) >= $min_users THEN exp(avg(size - its_size)) END AS scale,
    exp(avg(size - any_size)) AS overall_scale
FROM (SELECT export, bucket, activity, {filled} AS filled, {size} AS size FROM judged)
LEFT JOIN by_activity USING (activity), overall
GROUP BY export
