"""Stage 1: the vocabulary, and each user's events in time order."""
