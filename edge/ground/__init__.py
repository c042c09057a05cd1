"""The ground side: receiving, showing and saving detections."""
