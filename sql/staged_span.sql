SELECT
    coalesce(epoch_us(min(timestamp)), 0) AS oldest,
    coalesce(epoch_us(max(timestamp)), 0) AS newest,
    count(event_id) > 0 AS any_ids,
    count(DISTINCT export) > 1 AS several_exports
FROM staged JOIN deliveries USING (delivery)
