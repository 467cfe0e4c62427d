"""Stage 3: vectors from trails."""
