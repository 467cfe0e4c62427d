SELECT count(COLUMNS(['category_2', 'category_3', 'category_4', 'event_id', 'position'])) > 0 FROM events
