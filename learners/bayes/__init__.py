"""Naive Bayes learners, including the lifelong methods LSC and LNB."""
