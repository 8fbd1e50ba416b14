"""Restricts the Ray nodes that a process starts to 127.0.0.1, so that they contact no other address."""

import os
import secrets
from typing import Any

# Without the first, Ray finds its own address by opening a socket towards 8.8.8.8, and listens on all interfaces.
OFFLINE_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_CLEARED_VARIABLES = (
    "RAY_ADDRESS",
    "RAY_REDIS_ADDRESS",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_JOB_CONFIG_JSON_ENV_VAR",
    "RAY_USE_TLS",
)
# The API server runs even with no dashboard, and queries the cloud metadata addresses even with reporting off.
_DISABLED_NODE_METHODS = ("start_api_server", "start_monitor", "start_log_monitor")


def restrict_to_loopback() -> dict[str, Any]:
    """Configure this process to start only loopback nodes, with a new random token. Call it before importing Ray.

    Returns:
        The options that each node must be started with.

    Raises:
        RuntimeError: If the installed version of Ray lacks a setting or method that the restriction depends on.
    """
    for name in _CLEARED_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(OFFLINE_ENVIRONMENT, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray._private import node, ray_constants

    is_cluster_mode = getattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    has_node_methods = all(hasattr(node.Node, name) for name in _DISABLED_NODE_METHODS)
    if is_cluster_mode or not has_node_methods:
        raise RuntimeError(f"Ray {ray.__version__} cannot be restricted to 127.0.0.1; install the extra ontolore[ray]")
    for name in _DISABLED_NODE_METHODS:
        setattr(node.Node, name, lambda *_, **__: None)
    return {"include_dashboard": False, "resources": {"TPU": 0}}  # detecting a TPU queries a metadata address too
