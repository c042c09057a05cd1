"""From a float graph to an INT8 graph that has earned its place."""
