"""Arrow IPC records. Only `framing` can be imported without pyarrow, which is an extra."""
