"""Exported students and the scikit-learn classifier, on amazon20."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import fmean, median

from sklearn.model_selection import cross_validate
from support.data import load_tasks, open_trained_lore
from support.runner import print_result, run_parts
from support.timing import time_call

from ontolore import LoreClassifier

DOMAIN_COUNT = 3  # the first ones by name
FIRST_PREDICTION_SCRIPT = "import sys, ontolore; ontolore.load_model(sys.argv[1]).predict('It broke.')"


def score_cross_validation(data_directory: Path, scratch_directory: Path) -> None:
    """Cross-validate on texts that the knowledge base has already learned: three-fold macro-F1, and the fit time."""
    lore = open_trained_lore(data_directory, scratch_directory)
    tasks = list(load_tasks(data_directory, "amazon20", "train").items())[:DOMAIN_COUNT]
    classifiers = {"alone": LoreClassifier(), "with the knowledge base, and no task name": LoreClassifier(lore)}
    for description, classifier in classifiers.items():
        scores = []
        fit_seconds = []
        for _, examples in tasks:
            result = cross_validate(classifier, examples.texts, examples.labels, cv=3, scoring="f1_macro")
            scores.extend(result["test_score"])
            fit_seconds.extend(result["fit_time"])
        print_result(description, 100 * fmean(scores))
        print_result("  median fit time", f"{median(fit_seconds):.2f} s")
    training_scores = [
        lore.evaluate(name, examples.texts, examples.labels, model="student").macro_f1 for name, examples in tasks
    ]
    print_result("the stored students, which were trained on these texts", 100 * fmean(training_scores))


def measure_exported_models(data_directory: Path, scratch_directory: Path) -> None:
    """Measure the size of an exported student, and the time from starting Python to its first prediction."""
    lore = open_trained_lore(data_directory, scratch_directory)
    exports = [lore.export_model(task.name, f"{scratch_directory}/exported/") for task in lore.tasks()]
    print_result("median size", f"{median(export.size for export in exports) / 1e3:,.0f} KB")
    command = [sys.executable, "-P", "-c", FIRST_PREDICTION_SCRIPT, exports[0].path]
    seconds = time_call(partial(subprocess.run, command, check=True))
    print_result("first prediction", f"{seconds:.2f} s")


if __name__ == "__main__":
    run_parts(__doc__, {"cross_validation": score_cross_validation, "exported": measure_exported_models})
