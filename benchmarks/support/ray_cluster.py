"""A Ray cluster whose nodes are all on 127.0.0.1, for benchmarks and tests. It imports no other benchmark module."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from ontolore.supervisor.cluster.loopback import restrict_to_loopback


class LocalCluster(NamedTuple):
    """A running cluster.

    Attributes:
        address: The head node's address.
        head_pid: The process id of the global control service.
        raylet_pids: The process id of each node's raylet.
    """

    address: str
    head_pid: int
    raylet_pids: list[int]


@contextmanager
def start_cluster(*node_options: dict[str, Any]) -> Iterator[LocalCluster]:
    """Run a cluster in a subprocess, and put its authentication token in this process's environment.

    Args:
        *node_options: Ray's options for each node, the head first. The extra option `core` pins a node to that core.

    Yields:
        The cluster, which is stopped on exit.
    """
    command = [sys.executable, "-P", os.path.realpath(__file__), json.dumps(node_options)]
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as ray_directory,
        subprocess.Popen(
            command,
            cwd=ray_directory,
            env={**os.environ, "RAY_TMPDIR": ray_directory},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout
        token, *cluster_fields = json.loads(process.stdout.readline())
        with patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token):
            yield LocalCluster(*cluster_fields)


def _run_nodes(node_options: list[dict[str, Any]]) -> None:
    """Start the nodes, print the token and the fields of `LocalCluster`, and stop the nodes when stdin is closed."""
    loopback_options = restrict_to_loopback()
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    nodes = []
    for options in node_options:
        core = options.pop("core", None)
        if core is not None:
            os.sched_setaffinity(0, {core})
        nodes.append(cluster.add_node(**loopback_options, **options))
    head_pid = nodes[0].all_processes["gcs_server"][0].process.pid
    raylet_pids = [node.all_processes["raylet"][0].process.pid for node in nodes]
    print(json.dumps([os.environ["RAY_AUTH_TOKEN"], cluster.address, head_pid, raylet_pids]), flush=True)
    sys.stdin.read()
    for node in reversed(nodes):
        node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # this process's own group, which contains the agents of a killed node


if __name__ == "__main__":
    _run_nodes(json.loads(sys.argv[1]))
