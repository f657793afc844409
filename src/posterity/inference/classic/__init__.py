"""The methods that need no Hamiltonian dynamics: closed forms, grids, Metropolis-Hastings and optimisation."""
