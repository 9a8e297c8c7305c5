"""How the commands speak."""

import sys


def say(message: str) -> None:
    """Write a line to standard error, which leaves standard output to the result."""
    print(message, file=sys.stderr)
