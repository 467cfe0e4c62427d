-- Where the body of the log ends, so that a few rows with a wrong clock cannot move everyone's cut-off.
-- A long gap is the time in which the log usually gains a thousand events, within half a day and 30 days. Such gaps cut
-- the log into runs. The body ends with the last run that has enough users: three, and for each day of the gap before
-- it 1% of a usual half-day's, up to a quarter. Buckets stand in for users.
WITH half_days AS MATERIALIZED (
    SELECT
        epoch_us(min(timestamp)) AS oldest,
        epoch_us(max(timestamp)) AS newest,
        count(*) AS events,
        bitstring_agg(bucket, 0, 65535) AS users,
        epoch_us(timestamp) > $now AS is_future
    FROM events
    GROUP BY floor(epoch_us(timestamp) / 43200e6), is_future
),
usual AS (
    SELECT
        (43200e6 * least(greatest(1000 / quantile_disc(events, 0.75), 1), 60))::BIGINT AS long_gap,
        quantile_disc(bit_count(users), 0.75) AS usual_users
    FROM half_days
    WHERE NOT is_future
),
gaps AS (
    SELECT *, oldest - lag(newest) OVER (ORDER BY oldest) AS gap FROM half_days, usual WHERE NOT is_future
),
runs AS (
    SELECT
        max(newest) AS newest,
        run = 0 OR bit_count(bit_or(users)) >= greatest(3, max(usual_users * least(gap / 86400e6, 25) / 100)) AS counts
    FROM (SELECT *, count(*) FILTER (gap > long_gap) OVER (ORDER BY oldest) AS run FROM gaps)
    GROUP BY run
),
body AS (
    SELECT max(newest) AS "end" FROM runs WHERE counts
)
SELECT "end", long_gap, (SELECT coalesce(sum(events), 0)::BIGINT FROM half_days WHERE oldest > "end") AS stragglers
FROM body, usual
