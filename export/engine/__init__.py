"""Building TensorRT engines where they will run. Needs no torch."""
