SELECT EXISTS (FROM events) AS found
