"""`Fit.plot`: what each picture shows."""
