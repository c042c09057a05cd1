"""Running a network on a frame."""
