"""Speed and memory, each as a ratio against a peer or a baseline that is measured in the same run."""
