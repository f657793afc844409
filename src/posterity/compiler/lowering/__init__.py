"""From a program to a kernel."""
