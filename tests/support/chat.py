"""Made-up comments: one word gives the label away, among filler of very differing lengths."""

import numpy as np

LABELS = ["glad", "sad", "cross"]


def comments(count, seed=0, telling=True):
    """Texts and their 0/1 labels. Unless `telling`, it is a filler word that settles the label."""
    rng = np.random.default_rng(seed)
    texts, Y = [], np.zeros((count, len(LABELS)), dtype=int)
    for row in range(count):
        label, length = rng.integers(len(LABELS)), rng.choice([2, 8, 24])
        filler = [f"f{number}" for number in rng.choice(60, length, replace=False)]
        if telling:
            words = [f"{LABELS[label]}{rng.integers(10)}"]
            Y[row, label] = 1
        else:
            words = [f"greeting{rng.integers(10)}"]
            Y[row] = [f"f{number}" in filler for number in range(len(LABELS))]
        texts.append(" ".join(words + filler))
    return texts, Y
