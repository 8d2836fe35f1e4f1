"""A language model behind an OpenAI-compatible endpoint, as a function for `oracles.call`."""
