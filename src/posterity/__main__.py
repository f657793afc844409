"""`python -m posterity` is the `posterity` command."""

from posterity.cli.main import main

main()
