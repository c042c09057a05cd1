"""The flight log: writing it on board, and replaying and reporting it afterwards."""
