"""Reading, checking and writing labelled datasets. Needs no torch."""
