SELECT
    coalesce(epoch_us(min(timestamp)), 0) AS oldest,
    coalesce(epoch_us(max(timestamp)), 0) AS newest
FROM staged
