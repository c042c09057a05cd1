"""From boxes to tracks, and from tracks to the objects of a whole flight."""
