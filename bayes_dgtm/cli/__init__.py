"""The ``bayes-dgtm`` command."""

from bayes_dgtm.cli.running import main

__all__ = ["main"]
