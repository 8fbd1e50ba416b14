"""Runs the HTTP server in a subprocess, on a free port of 127.0.0.1."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.queues import Queue
from pathlib import Path
from typing import Any

from ontolore import Lore
from ontolore.interfaces.http.server import run_server
from ontolore.supervisor.predictions import PredictResult
from ontolore.supervisor.server_lore import ServerLore

_STARTUP_TIMEOUT_SECONDS = 120


class _BaselineLore(ServerLore):
    """Predicts with a scikit-learn pipeline, behind the same HTTP code as a student."""

    pipeline: Any = None

    def predict(self, task: Any, texts: Any, **_: Any) -> Any:
        scores = self.pipeline.predict_proba(texts)
        classes = self.pipeline.classes_.tolist()
        labels = [classes[index] for index in scores.argmax(axis=1)]
        return PredictResult(labels, classes, scores, ["student"] * len(texts), [True] * len(texts))


def _serve(kb_directory: Path, pipeline: Any, url_queue: Queue[str]) -> None:
    _BaselineLore.pipeline = pipeline
    lore_class = ServerLore if pipeline is None else _BaselineLore
    run_server(lore_class(kb_directory, allow_teachers=False), "127.0.0.1", 0, None, url_queue.put)


@contextmanager
def start_server(lore: Lore, pipeline: Any = None) -> Iterator[str]:
    """Serve a knowledge base, without teachers, until the context exits.

    Args:
        lore: The knowledge base.
        pipeline: A fitted scikit-learn pipeline that makes all predictions instead of the students.

    Yields:
        The server's URL.
    """
    context = multiprocessing.get_context("spawn")
    url_queue = context.Queue()
    process = context.Process(target=_serve, args=(lore.folder, pipeline, url_queue))
    process.start()
    try:
        yield url_queue.get(timeout=_STARTUP_TIMEOUT_SECONDS)
    finally:
        process.terminate()
        process.join()
