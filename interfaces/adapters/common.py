"""Opens the knowledge base that is passed to an adapter."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike

from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.store import Store
from ontolore.supervisor.lore import Lore

type KnowledgeBaseLike = Lore | str | PathLike[str]


@contextmanager
def open_store(kb: KnowledgeBaseLike) -> Iterator[Store]:
    """Open a read transaction on a connection of its own.

    Args:
        kb: A `Lore`, or the directory of a knowledge base.

    Yields:
        A read-only view of the last commit.

    Raises:
        StoreError: If the directory contains no knowledge base.
    """
    lore = kb if isinstance(kb, Lore) else Lore(kb)
    knowledge_base = KnowledgeBase(lore.folder)
    with closing(knowledge_base.database), knowledge_base.begin_read() as store:
        yield store
