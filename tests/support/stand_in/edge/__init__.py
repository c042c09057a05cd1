"""Put on a test drone's PYTHONPATH, this takes the real runtime's place."""
