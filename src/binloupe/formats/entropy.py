"""How random some bytes look."""

import numpy as np

_CHUNK = 1 << 20


def entropy(data: bytes | memoryview) -> float:
    """Shannon entropy in bits for each byte."""
    counts = np.zeros(256)
    # bincount widens its input to eight times the size, so it gets a piece at a time.
    for start in range(0, len(data), _CHUNK):
        counts += np.bincount(np.frombuffer(data[start : start + _CHUNK], np.uint8), minlength=256)
    shares = counts[counts > 0] / max(len(data), 1)
    return abs(round(float((shares * np.log2(shares)).sum()), 3))
