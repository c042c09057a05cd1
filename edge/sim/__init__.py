"""A simulated drone, autopilot and scene, for use with no hardware."""
