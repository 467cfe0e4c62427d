"""Reading files, understanding their rows as events, and checking them."""
