"""What the vectors are worth to a downstream model."""
