"""Datasets, evaluation, detectors and their training."""
