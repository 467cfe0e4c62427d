"""Where the work on shards and the training run: in this process, or on a Ray cluster."""
