"""Stage 2: the training loop, alignment and the gate."""
