-- Whether any event of the period has each attribute.
SELECT count(COLUMNS(['category', 'category_2', 'category_3', 'category_4', 'value', 'position'])) > 0
FROM events
WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
