"""The tables of quality.py that score the defaults on the real sets in the data's field/."""

from pathlib import Path

import h5py
import numpy as np
from benchmark import header, row
from common import call_srec, run_srec
from inputs import Inputs
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn import metrics, neighbors

# No setting was chosen by its scores on these.
SET_ASIDE = ("covertype", "flow_hipc", "indian_pines", "sc_kidney", "shuttle", "usps7291")
OUTLIER_SETS = ("flow_mouse_spleen", "landsat", "texture")
SURE = 0.99


def read(path: Path, *names: str) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [file[name][...] for name in names]


def agreement(y: np.ndarray, labels: np.ndarray) -> list[float]:
    pair = y[y >= 0], labels[y >= 0]
    nmi = metrics.normalized_mutual_info_score(*pair, average_method="geometric")
    return [metrics.adjusted_rand_score(*pair), nmi]


def trust(labels: np.ndarray, confidence: np.ndarray, again: np.ndarray) -> list[float]:
    """The shares that move, that move though sure, and that are sure; then the AUC."""
    k = max(labels.max(), again.max()) + 1
    table = np.bincount(k * labels + again, minlength=k * k).reshape(k, k)
    moved, sure = linear_sum_assignment(-table)[1][labels] != again, confidence >= SURE
    ranked = metrics.roc_auc_score(moved, -confidence) if moved.any() else 1
    return [moved.mean(), moved[sure].sum() / max(1, sure.sum()), sure.mean(), ranked]


def measure(data: Path, scratch: Path, seeds: int) -> list[float]:
    """ARI and NMI with k given, then unknown; the k chosen, the true k, and `trust`."""
    [y] = read(data, "y")
    k, output = len(np.unique(y[y >= 0])), scratch / data.name
    runs, scores = [], []
    for seed in range(seeds):
        chosen = run_srec(data, output, {"seed": seed}, ranks=1)["k"]
        [unknown] = read(output, "labels")
        run_srec(data, output, {"seed": seed, "cluster.k": k}, ranks=1)
        runs.append(read(output, "labels", "confidence"))
        scores.append([*agreement(y, runs[-1][0]), *agreement(y, unknown), chosen, k])
    pairs = [trust(runs[at - 1][0], runs[at - 1][1], runs[at][0]) for at in range(seeds)]
    return [*np.mean(scores, 0), *np.mean(pairs, 0)]


def field(inputs: Inputs, seeds: int) -> None:
    paths = sorted(inputs.data.glob("field/*.h5"))
    jobs = (delayed(measure)(path, inputs.scratch, seeds) for path in paths)
    table = np.array(Parallel(n_jobs=-1, prefer="threads")(jobs)).reshape(-1, 10)
    header("Set", "ARI", "NMI", "ARI, k unknown", "NMI", "Its k", "Classes", "Rows that move")
    for path, own in zip(paths, table, strict=True):
        counts = (f"{value:.0f}" for value in own[4:6])
        row(path.stem, *(f"{value:.2f}" for value in own[:4]), *counts, f"{own[6]:.0%}")
    aside = np.array([path.stem in SET_ASIDE for path in paths], bool)
    for name, own in [("Tuned on", table[~aside]), ("Set aside", table[aside]), ("All", table)]:
        if len(own):
            means = own.mean(0)
            row(name, *(f"{value:.3f}" for value in means[:4]), "", "", f"{means[6]:.1%}")
    if len(table):
        header("Rows that move", f"Of those with confidence ≥ {SURE}", "Rows with it", "AUC")
        row(*(f"{value:.1%}" for value in table.mean(0)[6:9]), f"{table[:, 9].mean():.3f}")


def outliers(inputs: Inputs, _seeds: int) -> None:
    header("Mean AUC for the class left out", "Outlier score", "LocalOutlierFactor")
    model, result = inputs.scratch / "model.h5", inputs.scratch / "scored.h5"
    for path in (inputs.data / f"field/{name}.h5" for name in OUTLIER_SETS):
        if not path.exists():
            continue
        x, y = read(path, "X", "y")
        classes, aucs = np.unique(y[y >= 0]), []
        for left_out in classes:
            fitted = (y != left_out) & (np.random.default_rng(0).random(len(y)) < 0.5)
            new, old = ~fitted & (y >= 0), inputs.save("old", x[fitted], y[fitted])
            run_srec(old, model, {"cluster.k": len(classes) - 1}, ranks=1)
            scored = ["-o", result, "--set", "output.outlier_score=true"]
            call_srec("predict", model, inputs.save("new", x[new], y[new]), *scored)
            factor = neighbors.LocalOutlierFactor(novelty=True).fit(x[fitted])
            both = (read(result, "outlier_score")[0], -factor.score_samples(x[new]))
            aucs.append([metrics.roc_auc_score(y[new] == left_out, score) for score in both])
        row(path.stem, *(f"{value:.3f}" for value in np.mean(aucs, 0)))
