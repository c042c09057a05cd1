"""Test-time augmentation, and votes between views, models and frames."""
