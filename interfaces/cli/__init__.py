"""The `ontolore` command."""

from ontolore.interfaces.cli.entry_point import main

__all__ = ["main"]
