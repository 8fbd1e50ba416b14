"""Bundles a job with what a worker may lack: a user's learner, and the files of a local encoder."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from ontolore.errors import InputError
from ontolore.learners.registry import BUILT_IN_LEARNERS, LEARNERS, LearnerDefinition, get_learner_definition
from ontolore.learners.spec import parse_spec
from ontolore.learners.teacher.encoders import EncoderFiles

_get_encoder_files = cache(EncoderFiles)  # one object for each encoder, so that its files are read and hashed once


class JobWithDependencies:
    """A callable that registers a learner in the process where it runs, and then calls a function.

    Args:
        function: The job.
        learner: The specification of the learner that it uses. A built-in learner is not sent.
        encoder: The encoder that it loads. The default is the `encoder` setting of `learner`.
    """

    def __init__(self, function: Callable[..., Any], learner: str | None, encoder: str | None) -> None:
        learner_name, settings = parse_spec(learner or BUILT_IN_LEARNERS[0])
        self._function = function
        self._learners: dict[str, LearnerDefinition] = {}
        if learner_name not in BUILT_IN_LEARNERS:
            with suppress(InputError):  # the job reports an unknown learner
                self._learners[learner_name] = get_learner_definition(learner_name)
        encoder = encoder or settings.get("encoder")
        # This attribute is never read: unpickling it makes the encoder's files available in the worker.
        self._encoder_files = _get_encoder_files(encoder) if encoder else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        LEARNERS.update(self._learners)
        return self._function(*args, **kwargs)
