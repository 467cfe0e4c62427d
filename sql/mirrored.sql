SELECT file_index, file_row_number
FROM events
WHERE source = $source AND batch IN $batches AND epoch_us(timestamp) BETWEEN $oldest AND $newest
