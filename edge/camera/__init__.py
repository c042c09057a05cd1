"""Frame sources. Each gives only its newest frame, stamped at capture."""
