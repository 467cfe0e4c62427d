SELECT coalesce(max(events), 0) AS events
FROM (SELECT count(*) AS events FROM judged GROUP BY epoch_us(timestamp) // 86400000000)
