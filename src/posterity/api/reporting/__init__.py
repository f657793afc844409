"""`Fit.report`: what the page says."""
