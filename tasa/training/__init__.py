"""Stage 2: the training loop, alignment, the gate and MLflow tracking."""
