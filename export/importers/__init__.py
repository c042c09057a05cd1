"""Bundles of detectors that were trained elsewhere."""
