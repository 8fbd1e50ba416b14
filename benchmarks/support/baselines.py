"""The scikit-learn baseline."""

from collections.abc import Iterable

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from ontolore.corpus.examples import Examples


def fit_tfidf_baseline(tasks: Iterable[Examples], *, use_characters: bool = False) -> Pipeline:
    """Fit logistic regression with balanced classes on the TF-IDF of 1-2-grams.

    Args:
        tasks: The tasks whose examples are pooled for training.
        use_characters: Whether to use character n-grams instead of word n-grams.

    Returns:
        The fitted pipeline.
    """
    tasks = list(tasks)
    token_options = {"analyzer": "char"} if use_characters else {"token_pattern": r"\w+|[^\w\s]"}
    min_document_frequency = 2 if len(tasks[0]) > 100 else 1
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_document_frequency, **token_options)
    classifier = LogisticRegression(alpha=0.2, class_weight="balanced", max_iter=1000)
    texts = [text for task in tasks for text in task.texts]
    labels = [label for task in tasks for label in task.labels]
    return make_pipeline(vectorizer, classifier).fit(texts, labels)
