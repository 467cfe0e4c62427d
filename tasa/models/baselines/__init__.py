"""The baselines of the two papers, as published."""
