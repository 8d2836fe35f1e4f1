"""Labelling a whole file: what to ask, when to stop, and the report on its labels."""
