"""Notices about the gate, for the commands that have no stored target task."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ontolore.errors import StoreError
from ontolore.interfaces.cli.console import print_notice

if TYPE_CHECKING:
    from ontolore.supervisor.lore import Lore


def warn_if_owner_missing(lore: Lore, tags: Mapping[str, str]) -> None:
    """Print a notice if the gate excluded the tasks that have an owner because the input has none.

    Args:
        lore: The knowledge base, which need not exist.
        tags: The tags with which the input texts were gated.
    """
    if tags.get("owner") or tags.get("pool"):
        return
    with suppress(StoreError):  # `suggest` needs no knowledge base
        owners = (str(task.tags.get("owner", "public")) for task in lore.tasks())
        if any(owner.lower() != "public" for owner in owners):
            print_notice("No owner was given, so the texts were gated as a task with none. Add --tag owner=NAME.")
