"""`skyspot run` as a service: its status socket, systemd's watchdog, and ending on time."""
