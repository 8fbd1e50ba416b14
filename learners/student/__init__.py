"""The default student learner: a stacked ensemble of linear models.

`train` is the entry point. It builds a `design_matrix`, fits each `member` with `svm`, and combines the members with
`ensemble`. `term_priors` and `count_fallback` supply the knowledge that a grant has about terms rather than texts.
"""
