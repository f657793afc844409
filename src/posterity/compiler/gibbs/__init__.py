"""The Gibbs sampler: a compiled sweep that updates each held unknown on its own Markov blanket."""
