"""One function for each step, and `Pipeline`, through which the command line, the DAGs and the plugin call them."""
