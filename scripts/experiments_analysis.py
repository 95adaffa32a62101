"""From the experiments' runs to tables, plots and significance tests."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import scikit_posthocs

SCORES = ["nmi", "ari", "acc"]
MEASURES = [*SCORES, "seconds"]

# A dollar sign in a data set's or method's name is no formula.
plt.rcParams["text.parse_math"] = False


def analyse(runs: pd.DataFrame, output: Path) -> str:
    """Draws the plots into `output`, and returns the tables."""
    parts = []
    for study, lines in runs.groupby("study", sort=False):
        if study == "methods":
            parts += [compare_methods(lines, measure) for measure in MEASURES]
            parts += [rank_methods(lines, score, output / f"ranks-{score}.png") for score in SCORES]
            continue
        means = lines.groupby(["dataset", "method", "value"], sort=False)[MEASURES].mean()
        parts.append(f"Means by cluster.{study}\n{means.round(3).to_string()}")
        plot_sweep(means, study, output / f"{study}.png")
    return "\n\n".join(parts) + "\n"


def compare_methods(lines: pd.DataFrame, measure: str) -> str:
    def cell(values: pd.Series) -> str:
        if values.count() == 0:
            return "N/A"
        return f"{values.mean():.3f}" + (f" ±{values.std():.3f}" if values.count() > 1 else "")

    cells = lines.groupby(["dataset", "method"], sort=False)[measure].agg(cell)
    table = cells.unstack(fill_value="N/A")[lines["method"].unique()]
    return f"{measure.upper()}: mean ± standard deviation over seeds\n{table.to_string()}"


def rank_methods(lines: pd.DataFrame, score: str, diagram: Path) -> str:
    """Mean ranks, and Wilcoxon signed-rank tests of all pairs with Holm's correction."""
    # Rounding makes ties of scores that differ only in their last bits.
    means = lines.pivot_table(score, "dataset", "method").round(6).dropna(axis=1)
    title = f"{score.upper()}: mean ranks over {len(means)} data sets"
    if left_out := sorted(set(lines["method"]) - set(means)):
        title += f", without {', '.join(left_out)} (no score on some)"
    if min(means.shape) < 2:
        return f"{title}\nA test needs two methods with scores on two data sets."
    ranks = means.rank(axis=1, ascending=False).mean().sort_values()
    p_values = scikit_posthocs.posthoc_wilcoxon(
        means.melt(value_name="score"), "score", "method", zero_method="zsplit", p_adjust="holm"
    )
    figure, axes = plt.subplots(figsize=(9, 1.2 + 0.22 * len(ranks)), layout="constrained")
    scikit_posthocs.critical_difference_diagram(ranks, p_values, ax=axes)
    axes.set_title(f"Mean rank by {score.upper()}; a bar joins methods not told apart at 5%")
    figure.savefig(diagram, dpi=90)
    table = pd.concat([ranks.rename("rank"), p_values[ranks.index]], axis=1)
    return f"{title}, and Wilcoxon-Holm p-values\n{table.round(3).to_string()}"


def plot_sweep(means: pd.DataFrame, key: str, path: Path) -> None:
    figure, grid = plt.subplots(1, len(MEASURES), figsize=(14, 3.4), layout="constrained")
    for axes, measure in zip(grid, MEASURES, strict=True):
        for names, line in means[measure].groupby(["dataset", "method"], sort=False):
            axes.plot(line.index.get_level_values("value"), line, "o-", label=", ".join(names))
        axes.set(xlabel=f"cluster.{key}", title=measure.upper() if measure in SCORES else measure)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", fontsize=8)
    figure.savefig(path, dpi=80)
