"""The context manager that sends a thread's jobs to a Ray cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ontolore.supervisor.executor import current_job_runner


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Run this thread's training and scoring on a Ray cluster, over one connection for the whole block.

    Args:
        address: The head's "HOST:PORT"; "auto" for the cluster that this machine has joined; "local" to start a
            cluster on this machine and stop it afterwards; or None to change nothing.

    Raises:
        InputError: If `address` has none of these forms.
        ClusterError: If Ray is not installed, or the cluster cannot be reached or started.
    """
    if address is None:
        yield
        return
    from ontolore.supervisor.cluster.client import RayJobRunner

    with closing(RayJobRunner(address)) as runner:
        token = current_job_runner.set(runner)
        try:
            yield
        finally:
            current_job_runner.reset(token)
