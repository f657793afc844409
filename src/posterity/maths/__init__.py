"""Each distribution, function and constraint, defined once."""
