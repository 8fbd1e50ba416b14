"""The Numba decorator for all compiled loops."""

from collections.abc import Callable
from typing import Any, cast

import numba


def jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call.

    Args:
        function: A function that Numba supports in nopython mode.

    Returns:
        The compiled function. It releases the GIL, and is cached on disk if a cache directory is writable.
    """
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # neither the installation directory nor the user's cache directory is writable
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
