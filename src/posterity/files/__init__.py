"""Data in and draws out, as plain arrays."""
