"""The papers' experiments, on the user's own data."""
