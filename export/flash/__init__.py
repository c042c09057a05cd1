"""Putting a version on the drone, taking it back, and fetching its flights."""
