"""What the commands do to a stream, with or without a worker running."""
