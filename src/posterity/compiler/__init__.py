"""From a program and its data to native functions."""
