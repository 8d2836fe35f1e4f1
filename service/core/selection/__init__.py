"""Which instances are asked about, and when."""
