"""The profiler: the real pipeline, timed stage by stage."""
