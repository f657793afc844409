"""`Fit.check` and what it shares with comparisons and saved fits."""
