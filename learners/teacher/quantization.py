"""Scoring in 8-bit integers on a CPU.

Each token's vector has its own scale and the integer sums are exact, so no text affects another in its batch.
"""

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontolore.corpus.jit import jit_compile
from ontolore.learners.array_types import Float32Array

_ROW_MULTIPLE = 16  # rows are padded to a multiple of this, because each new shape compiles a kernel


def has_int8(device: str) -> bool:
    """Return True if `device` is a CPU with int8 dot products. Without them, int8 is slower than float32."""
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def quantize_linear_layers[Module: nn.Module](module: Module) -> Module:
    """Return a copy of `module` whose linear layers compute in int8. It shares all other weights with `module`."""
    shared_weights: dict[int, object] = {id(weight): weight for weight in module.parameters()}
    replaced_layers = {id(layer): Int8Linear(layer) for layer in module.modules() if type(layer) is nn.Linear}
    return copy.deepcopy(module, shared_weights | replaced_layers)


class Int8Linear(nn.Module):
    """A linear layer for inference, with one int8 scale for each output and for each input vector.

    Args:
        layer: The float32 layer to approximate, on the CPU.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        quantized_weight, self._scales = _quantize_rows(layer.weight.detach().numpy(), layer.out_features)
        self._quantized_weight = torch.from_numpy(quantized_weight).T
        self._bias = np.zeros_like(self._scales) if layer.bias is None else layer.bias.detach().numpy()

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer to the last dimension of `inputs`, and return float32 outputs."""
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        quantized_rows, row_scales = _quantize_rows(rows, len(rows) + -len(rows) % _ROW_MULTIPLE)
        sums = torch._int_mm(torch.from_numpy(quantized_rows), self._quantized_weight)[: len(rows)]
        outputs = sums.view(torch.float32)
        _rescale_outputs(outputs.numpy(), row_scales, self._scales, self._bias)
        return outputs.view(*inputs.shape[:-1], -1)


@jit_compile
def _quantize_rows(rows: Float32Array, padded_row_count: int) -> tuple[NDArray[np.int8], Float32Array]:
    """Return `rows` as integers from -127 to 127, followed by zero rows, and the scale of each original row."""
    quantized = np.zeros((padded_row_count, rows.shape[1]), np.int8)
    scales = np.empty(len(rows), np.float32)
    # Magnitudes of floats sort like their bit patterns, and a maximum of integers is vectorised.
    value_bits = rows.view(np.int32)
    scale_bits = scales.view(np.int32)
    for row in range(len(rows)):
        max_bits = np.int32(0x00800000)  # the smallest normal float
        for column in range(rows.shape[1]):
            max_bits = max(max_bits, np.int32(value_bits[row, column] & 0x7FFFFFFF))
        scale_bits[row] = max_bits
        scales[row] = max(scales[row], np.float32(1e-20)) / np.float32(127)
        inverse_scale = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            quantized[row, column] = np.int8(np.rint(rows[row, column] * inverse_scale))
    return quantized, scales


@jit_compile
def _rescale_outputs(
    outputs: Float32Array, row_scales: Float32Array, column_scales: Float32Array, bias: Float32Array
) -> None:
    """Convert the int32 sums whose bits `outputs` holds to the layer's float32 outputs, in place."""
    for row in range(len(outputs)):
        row_scale = row_scales[row]
        values = outputs[row]
        for column in range(len(values)):
            total = np.float32(np.float32(values[column]).view(np.int32))
            values[column] = total * row_scale * column_scales[column] + bias[column]
