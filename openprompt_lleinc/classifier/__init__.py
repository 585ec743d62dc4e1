"""Fit, predict, explain, save and load on plain text."""

from .estimator import PromptClassifier

__all__ = ["PromptClassifier"]
