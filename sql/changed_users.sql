SELECT DISTINCT user_id FROM unseen_events
