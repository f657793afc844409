"""The public names, thin over the layers below."""
