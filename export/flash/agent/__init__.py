"""The drone's end of a flash. It travels with each connection and runs on the system's Python,
before any runtime exists, so it imports only the standard library and `session.CARRIED`.
"""
