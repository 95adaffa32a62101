"""Inputs whose clusters are plain to the eye. Class -1 marks rows that are not scored."""

import numpy as np


def blobs(rng, sizes, columns, apart):
    """Unit Gaussians whose nearest centres are `apart` from each other."""
    k = len(sizes)
    if columns >= k:
        centres = np.eye(k, columns) * apart / 2**0.5
    else:
        side = int(np.ceil(k ** (1 / columns) - 1e-9))
        centres = np.stack(np.unravel_index(np.arange(k), (side,) * columns), 1) * apart
    y = np.repeat(np.arange(k), sizes)
    return centres[y] + rng.normal(size=(len(y), columns)), y


def with_rows(case, rows, classes=-1):
    return np.r_[case[0], rows], np.r_[case[1], np.broadcast_to(classes, len(rows))]


def scattered(rng, case, count, reach):
    return with_rows(case, rng.uniform(-reach, reach, (count, case[0].shape[1])))


def noisy(rng, case, share):
    x = case[0]
    return with_rows(case, rng.uniform(x.min(0), x.max(0), (int(share * len(x)), x.shape[1])))


def overwritten(rng, case, share, value):
    hit = rng.random(case[0].shape) < share
    return np.where(hit, value, case[0] + 10), np.where(hit.any(1), -1, case[1])


def near_copies(rng, case, originals, copies, jitter):
    x, y = case
    source = np.repeat(np.arange(originals), copies)
    return with_rows(case, x[source] + rng.normal(0, jitter, (len(source), x.shape[1])), y[source])


def first_column_rounded(case):
    return np.c_[case[0][:, 0].round(), case[0][:, 1:]], case[1]


CASES = {
    "unequal-2d": lambda r: blobs(r, [30000, 900], 2, 8),
    "unequal-10d": lambda r: blobs(r, [30000, 3000, 300], 10, 7),
    "rare-population": lambda r: blobs(r, [10000, 6000, 3900, 100], 20, 8),
    "one-large-topic": lambda r: blobs(r, [6000, 1000, 500, 250, 120, 80, 60, 40], 32, 10),
    "unequal-in-noise": lambda r: noisy(r, blobs(r, [30000, 3000, 1000, 300], 10, 15), 0.02),
    "outliers-2d": lambda r: scattered(r, blobs(r, [3000] * 5, 2, 10), 12, 300),
    "outliers-20d": lambda r: scattered(r, blobs(r, [1000] * 5, 20, 10), 20, 30),
    "zero-cells": lambda r: overwritten(r, blobs(r, [20000] * 3, 2, 10), 0.02, 0),
    "sentinel-cells": lambda r: overwritten(r, blobs(r, [10000] * 4, 5, 10), 0.0003, -999),
    "half-zeros": lambda r: with_rows(blobs(r, [10000] * 2, 2, 7), np.full((20000, 2), -30.0), 2),
    "near-copies": lambda r: near_copies(r, blobs(r, [750] * 4, 50, 9), 6, 170, 0.01),
    "rounded-column": lambda r: first_column_rounded(blobs(r, [30000] * 3, 2, 7)),
}
KINDS = ["unequal", "noise", "outliers", "zeros", "sentinels", "one-value", "copies", "rounded"]


def varied(kind, rng):
    """A case of this kind, with its sizes, columns and distances drawn at random."""

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def whole(low, high):
        return int(between(low, high))

    k, columns = int(rng.integers(2, 7)), int(rng.choice([2, 3, 5, 10, 20, 50]))
    apart = between(7, 12) + (1.5 if columns >= 20 else 0)
    even, large = np.array([whole(1000, 5000) for _ in range(k)]), whole(8000, 30000)
    uneven = [large, *(max(80, large // whole(5, 120)) for _ in range(k - 1))]
    match kind:
        case "unequal":
            return blobs(rng, uneven, columns, apart + 0.5)
        case "noise":
            return noisy(rng, blobs(rng, uneven, min(columns, 20), apart + 5), between(0.005, 0.03))
        case "outliers":
            return scattered(rng, blobs(rng, even, columns, apart), whole(5, 50), between(30, 1000))
        case "zeros":
            case = blobs(rng, 3 * even, min(columns, 5), apart + 2)
            return overwritten(rng, case, between(0.003, 0.02), 0)
        case "sentinels":
            case = blobs(rng, even, min(columns, 20), apart)
            return overwritten(rng, case, between(0.0002, 0.003), -999)
        case "one-value":
            rows = np.full((int(even.sum() * between(0.2, 3)), columns), -between(10, 100))
            return with_rows(blobs(rng, even, columns, apart), rows, k)
        case "copies":
            case = blobs(rng, even // 3, columns, apart)
            return near_copies(rng, case, whole(2, 12), whole(50, 400), between(0.001, 0.05))
    return first_column_rounded(blobs(rng, 3 * even, min(columns, 5), apart))


def worst_f1(y, labels):
    """The F1 of the class that its best cluster matches least."""
    y, labels = y[y >= 0], labels[y >= 0]
    table = np.zeros((y.max() + 1, labels.max() + 1))
    np.add.at(table, (y, labels), 1)
    return (2 * table / (table.sum(1)[:, None] + table.sum(0))).max(1).min()
