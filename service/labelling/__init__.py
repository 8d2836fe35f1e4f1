"""Labelling one file over many sittings: the reader, a worker and an oracle in one process."""
