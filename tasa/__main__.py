"""`python -m tasa`."""

from tasa.cli.main import main

main()
