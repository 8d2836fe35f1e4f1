"""From a model's probabilities to the labels that are predicted."""
