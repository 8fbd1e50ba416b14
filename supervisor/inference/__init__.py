"""Prediction, routing, evaluation, explanation and export of trained models."""
