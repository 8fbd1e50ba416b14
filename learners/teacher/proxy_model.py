"""A fast linear model that estimates the difficulty of examples, so that a teacher trains on the hard ones."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.learners.array_types import Float64Array
from ontolore.learners.student.design_matrix import TARGET, build_design_matrix
from ontolore.learners.student.member import EnsembleMember

_FOLD_COUNT = 4
_LOGITS_PER_MARGIN = 3.0  # the typical scale of a student's calibration


def compute_example_difficulty(texts: Sequence[str], targets: Sequence[int], labels: tuple[str, ...]) -> Float64Array:
    """Estimate the difficulty of each text under each label, by cross-validation of a linear model.

    Args:
        texts: The texts.
        targets: The index in `labels` of each text's true label.
        labels: All labels.

    Returns:
        One minus the out-of-fold probability, texts x labels.
    """
    examples = Examples(tuple(texts), tuple(labels[target] for target in targets))
    design_matrix = build_design_matrix(examples, Grant("", labels), np.zeros(0, np.int64))
    term_count = len(design_matrix.vocabulary)
    model = EnsembleMember((TARGET,), np.zeros((term_count, len(labels)), np.float32), np.ones(term_count, np.float32))
    margins = np.zeros((len(texts), len(labels)))
    for fold in range(_FOLD_COUNT):
        held_out_rows = np.arange(fold, len(texts), _FOLD_COUNT)
        margins[held_out_rows] = model.compute_held_out_margins(design_matrix, held_out_rows, 0)
    # The model is trained with balanced class weights, so half of the log prior is added back.
    prior_offsets = np.log(np.bincount(targets, minlength=len(labels)) + 1) / 2
    return np.asarray(1 - softmax(_LOGITS_PER_MARGIN * margins + prior_offsets, axis=1))
