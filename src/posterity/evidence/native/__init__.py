"""The routines of the nested sampler, which are compiled once for each installation."""
