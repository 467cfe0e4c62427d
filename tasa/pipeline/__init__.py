"""One function per step: all that the DAGs and the command line call."""
