"""Linear SVMs fitted by dual coordinate descent, and the sparse products that they need.

Each loop processes eight independent problems at once. Every array has one column, or SIMD lane, for each problem.
"""

import numpy as np

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.term_index import IndexArray
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array
from ontolore.learners.student.design_matrix import DesignMatrix
from ontolore.learners.student.simd import (
    LANE_COUNT,
    allocate_lane_arrays,
    broadcast_scalar,
    has_nonzero_lane,
    load_lanes,
    select_if_negative,
    store_lanes,
)

_EPOCH_COUNT = 5
_BIAS_SCALE = 0.1  # the square of the constant feature, where a row's mean squared norm is 1
_MIN_HARD_TARGET = 0.9  # a target of at least this magnitude has the squared hinge loss; others have the squared error


def accumulate_by_term(matrix: DesignMatrix, rows: Int64Array, values: Float32Array, totals: Float32Array) -> None:
    """Add each row's values to the totals of all its terms.

    Args:
        matrix: The texts.
        rows: Row indices into `matrix`.
        values: Rows x lanes.
        totals: Terms x lanes, updated in place.
    """
    _scatter_add(matrix.offsets, matrix.columns, rows, np.ascontiguousarray(values, np.float32), totals)


def compute_margins(matrix: DesignMatrix, rows: Int64Array, weights: Float32Array) -> Float32Array:
    """Compute the margins of rows, without the bias.

    Args:
        matrix: The texts.
        rows: Row indices into `matrix`.
        weights: Terms x lanes.

    Returns:
        Rows x lanes: the sum of the weights of a row's terms, divided by the row's length.
    """
    sums = np.empty((len(rows), LANE_COUNT), np.float32)
    _gather_sum(matrix.offsets, matrix.columns, rows, weights, sums)
    return sums / matrix.lengths[rows, None]


def fit_svms(
    matrix: DesignMatrix,
    rows: Int64Array,
    targets: Float32Array,
    costs: Float32Array,
    *,
    squared_scales: Float32Array,
    weights: Float32Array,
    seed: int,
) -> Float32Array:
    """Fit one SVM in each lane.

    The objective is the sum of costs * loss, plus the sum of (weights - initial weights) ** 2 / (2 * squared_scales).

    Args:
        matrix: The texts.
        rows: Row indices into `matrix`.
        targets: The desired margins, rows x lanes, from -1 to 1.
        costs: The weight of each row's loss, rows x lanes. 0 excludes a row from a lane.
        squared_scales: The square of each feature's scale, terms x lanes. Only their ratios matter, since each lane
            is normalized to a mean squared row norm of 1.
        weights: The initial weights, terms x lanes. They are updated in place.
        seed: Determines the order in which the rows are visited.

    Returns:
        The bias of each lane.
    """
    lengths = matrix.lengths[rows]
    is_included = costs > 0
    squared_norms = compute_margins(matrix, rows, squared_scales) / lengths[:, None] * is_included
    row_counts = np.maximum(np.count_nonzero(is_included, axis=0), 1)
    mean_squared_norms = np.einsum("rl->l", squared_norms, dtype=np.float64) / row_counts
    mean_squared_norms[mean_squared_norms == 0] = 1
    normalizers = (1 / mean_squared_norms[None]).astype(np.float32)

    row_state = tuple(allocate_lane_arrays(len(rows), 4))
    row_targets, diagonal_terms, step_sizes, _duals = row_state
    row_targets[:] = targets
    diagonal_terms[:] = 0.5 / np.where(is_included, costs, 1)
    step_sizes[:] = is_included / (squared_norms * normalizers + _BIAS_SCALE + diagonal_terms)

    rng = np.random.default_rng(seed)
    biases = np.zeros((1, LANE_COUNT), np.float32)
    starts = matrix.offsets[rows]
    ends = matrix.offsets[rows + 1]
    for _ in range(_EPOCH_COUNT):
        order = rng.permutation(len(rows))
        schedule = (order, starts[order], ends[order], lengths[order])
        _run_epoch(matrix.columns, schedule, row_state, normalizers, squared_scales, weights, biases)
    return np.asarray(biases[0])


# In the loops below, an unsigned index spares Numba the check for a negative one.


@jit_compile
def _scatter_add(
    offsets: Int64Array, columns: IndexArray, rows: Int64Array, values: Float32Array, totals: Float32Array
) -> None:
    for index, row in enumerate(rows):
        value = load_lanes(values, index)
        if has_nonzero_lane(value):
            for position in range(offsets[row], offsets[row + 1]):
                column = columns[np.uint64(position)]
                store_lanes(totals, column, load_lanes(totals, column) + value)


@jit_compile
def _gather_sum(
    offsets: Int64Array, columns: IndexArray, rows: Int64Array, weights: Float32Array, sums: Float32Array
) -> None:
    for index, row in enumerate(rows):
        total = broadcast_scalar(0)
        for position in range(offsets[row], offsets[row + 1]):
            total = total + load_lanes(weights, columns[np.uint64(position)])
        store_lanes(sums, index, total)


@jit_compile
def _run_epoch(
    columns: IndexArray,
    schedule: tuple[Int64Array, Int64Array, Int64Array, Float32Array],
    row_state: tuple[Float32Array, ...],
    normalizers: Float32Array,
    squared_scales: Float32Array,
    weights: Float32Array,
    biases: Float32Array,
) -> None:
    """Update each row's dual variable once, and the weights and biases with it."""
    order, starts, ends, lengths = schedule
    targets, diagonal_terms, step_sizes, duals = row_state
    zero = broadcast_scalar(0)
    bias = load_lanes(biases, 0)
    for iteration, row in enumerate(order):
        target = load_lanes(targets, row)
        dual = load_lanes(duals, row)
        step_size = load_lanes(step_sizes, row)
        inverse_length = broadcast_scalar(1 / lengths[iteration])
        total = zero
        for position in range(starts[iteration], ends[iteration]):
            total = total + load_lanes(weights, columns[np.uint64(position)])
        step = (target - total * inverse_length - bias - load_lanes(diagonal_terms, row) * dual) * step_size

        # The hinge: the dual variable of a hard target is clipped at zero, so it never has the opposite sign.
        hard_target = select_if_negative(target * target - broadcast_scalar(_MIN_HARD_TARGET**2), zero, target)
        step = select_if_negative((dual + step) * hard_target, zero - dual, step)
        if has_nonzero_lane(step):
            store_lanes(duals, row, dual + step)
            bias = bias + broadcast_scalar(_BIAS_SCALE) * step
            update = step * inverse_length * load_lanes(normalizers, 0)
            for position in range(starts[iteration], ends[iteration]):
                column = columns[np.uint64(position)]
                store_lanes(weights, column, load_lanes(weights, column) + update * load_lanes(squared_scales, column))
    store_lanes(biases, 0, bias)
