"""`python -m halluguard.cli`."""

from halluguard.cli import main

main()
