"""Programs that take the likelihood of a model apart into its observations."""
