"""Everything that is kept under the home. Nothing else touches the Delta tables."""
