"""A program as a graph of elements: which rounds of which statements read and write which of them."""
