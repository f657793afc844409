"""The model languages, each of which ends in a `Program`."""
