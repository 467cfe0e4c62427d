SELECT source, count(*) AS events, epoch_us(max(timestamp)) AS newest FROM events GROUP BY source ORDER BY source
