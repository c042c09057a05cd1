"""Speaking MAVLink 2 over our own transports, with pymavlink as the codec only."""
