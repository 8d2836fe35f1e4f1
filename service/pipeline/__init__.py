"""From the names in a stream's configuration to a model, a strategy and an embedder."""
