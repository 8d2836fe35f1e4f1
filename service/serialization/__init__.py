"""Records in and out: the one place where messages are decoded and encoded."""
