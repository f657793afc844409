"""`Fit.predict` and the bands of a regression."""
