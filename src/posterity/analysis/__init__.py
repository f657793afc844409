"""Facts about a program: dependencies, prior or likelihood, conjugacy."""
