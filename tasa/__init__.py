"""Time-aware user embeddings as a service."""
