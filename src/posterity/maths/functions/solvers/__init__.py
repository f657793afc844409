"""Functions that take a function: differential equations, roots and integrals."""
