"""Replays a function as a CUDA graph, since Python launches an encoder's kernels more slowly than a GPU runs them."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# Captures share one stream, and a replay's input and output tensors are shared by all its callers.
_graph_lock = threading.Lock()


@dataclass(frozen=True)
class _Capture[Output]:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Output


class CudaGraphRunner[Output: Tensor | None]:
    """Calls a function of CUDA tensors through one captured graph for each combination of input shapes.

    The function must not synchronise with the host, and its control flow may depend only on its inputs' shapes.

    Args:
        function: The function to capture. Its first call with each combination of shapes runs without a graph.
    """

    def __init__(self, function: Callable[..., Output]) -> None:
        self._function = function
        self._captures: dict[tuple[torch.Size, ...], _Capture[Output]] = {}

    def __call__(self, *inputs: Tensor) -> Output:
        """Return `function(*inputs)`, without waiting for the GPU."""
        with _graph_lock:
            shapes = tuple(tensor.shape for tensor in inputs)
            if shapes not in self._captures:
                # A direct call loads the kernels and creates this thread's library handles, which a capture cannot do.
                output = self._function(*inputs)
                self._captures[shapes] = self._capture_graph(inputs)
                return output
            capture = self._captures[shapes]
            for captured_input, tensor in zip(capture.inputs, inputs, strict=True):
                captured_input.copy_(tensor)
            capture.graph.replay()
            return copy.deepcopy(capture.output)  # the next replay overwrites the original

    def _capture_graph(self, inputs: Sequence[Tensor]) -> _Capture[Output]:
        captured_inputs = [tensor.clone() for tensor in inputs]
        pool = next((capture.graph.pool() for capture in self._captures.values()), None)
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
                output = self._function(*captured_inputs)
        except torch.OutOfMemoryError:
            self._captures.clear()  # frees the pool for the caller's retry with smaller batches
            raise
        return _Capture(graph, captured_inputs, output)
