SELECT
    source,
    count(*) AS events,
    epoch_us(max(timestamp)) AS newest,
    min(batch) AS first_batch,
    max(batch) AS last_batch,
    least(count(batch), count(bucket), count(source)) < count(*) AS incomplete
FROM events
GROUP BY source
ORDER BY source
