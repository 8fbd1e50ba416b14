"""The calibration of a teacher's probabilities."""

import numpy as np
from scipy.special import softmax

from ontolore.learners.teacher.calibration import fit_calibration


def test_fit_calibration_recovers_true_probabilities():
    generator = np.random.default_rng(0)
    true_logits = generator.normal(0, 2, (4_000, 3))
    targets = (true_logits + generator.gumbel(size=true_logits.shape)).argmax(axis=1)
    distorted_logits = 3 * true_logits + [2, 0, 0]
    scale, bias = fit_calibration(distorted_logits, targets)
    assert np.abs(softmax(scale * distorted_logits + bias, axis=1) - softmax(true_logits, axis=1)).mean() < 0.01


def test_fit_calibration_changes_little_on_few_examples():
    scale, bias = fit_calibration(np.array([[1.0, -1.0]] * 3), np.zeros(3, dtype=int))
    assert 1 < scale < 1.5
    assert np.abs(bias).max() < 0.1
