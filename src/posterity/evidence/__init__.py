"""The marginal likelihood: the prior's normaliser, quadrature, bridge sampling, nested sampling and comparison."""
