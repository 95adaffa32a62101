#!/usr/bin/env python3
"""Measures strong and weak scaling, and models rank counts beyond those measured.

Strong scaling runs the same job on more ranks. Weak scaling gives R ranks R copies of the input.
The model runs the job on as many threads as it is asked for, each with a clock that counts only
its own CPU time and follows its messages. Writes scaling.csv, scaling.png and model.csv.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from common import call_srec, exit_on_error, positive, run_srec
from joblib import cpu_count

Summary = dict[str, Any]
MOST_THREADS = 512


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("config", type=Path, help="a config, or a data file")
    add("-o", "--output", type=Path, default=Path("scaling"), help="a folder [scaling]")
    cores = cpu_count(only_physical_cores=True)
    add("--max-ranks", type=positive, default=cores, help=f"runs 1, 2, 4, ... up to it [{cores}]")
    add("--repeats", type=positive, default=3, help="the run of median time counts [3]")
    add("--only", choices=["strong", "weak", "model"], help="make just one study")
    add("--launcher", default="mpirun", help='such as "srun --mpi=pmix" [mpirun]')
    add("--model", type=positive, nargs="+", default=[48], help="ranks to model, up to 512 [48]")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, scratch: Path) -> dict[str, list[Summary]]:
    """Each study's summaries, by rising rank count. Both start from the same one-rank run."""

    def run(ranks: int, name: str, settings: dict[str, object]) -> Summary:
        # The config's own result and report are left alone.
        settings = settings | {"output.report": str(scratch / "report.html")}
        runs = [
            run_srec(arguments.config, scratch / name, settings, ranks, arguments.launcher)
            for _ in range(arguments.repeats)
        ]
        median = sorted(runs, key=lambda summary: summary["seconds"])[len(runs) // 2]
        print(f"{median['rows']:,} rows on {ranks}: {median['seconds']:.2f} s", file=sys.stderr)
        return median

    def strong(ranks: int) -> Summary:
        summary = run(ranks, "many.h5", {})
        scores = json.loads(call_srec("score", scratch / "one.h5", scratch / "many.h5", "--json"))
        return summary | {"ari_with_one_rank": scores["ari"]}

    def weak(ranks: int) -> Summary:
        return run(ranks, "many.h5", {"input.path": alone["inputs"] * ranks})

    if arguments.only == "model":
        return {}
    alone, most = run(1, "one.h5", {}), arguments.max_ranks
    counts = [min(2**power, most) for power in range(1, (most - 1).bit_length() + 1)]
    return {
        study.__name__: [alone, *map(study, counts)]
        for study in (strong, weak)
        if arguments.only in (None, study.__name__)
    }


def phase_table(summary: Summary) -> pd.DataFrame:
    """The phases, and then `commit`: rank 0 writing the tables after the last of them."""
    phases = pd.DataFrame(summary["phases"]).set_index("name")
    commit = max(summary["seconds"] - phases["mean"].sum(), 0.0)
    phases.loc["commit"] = dict.fromkeys(phases, commit) | {"collectives": 0, "bytes": 0}
    return phases


def tabulate(studies: dict[str, list[Summary]]) -> pd.DataFrame:
    def line(study: str, run: Summary, alone: Summary) -> dict[str, object]:
        # In weak scaling the work grows too, so this is Gustafson's scaled speedup.
        speedup = alone["seconds"] / run["seconds"] * run["rows"] / alone["rows"]
        return {
            "study": study,
            **{key: run[key] for key in ("ranks", "rows", "seconds", "wall_seconds")},
            "speedup": speedup,
            "efficiency": speedup / run["ranks"],
            "nmi": (run["scores"] or {}).get("nmi"),
            "ari_with_one_rank": run.get("ari_with_one_rank"),
            "peak_megabytes": run["peak_memory_bytes"] / 1e6,
            **phase_table(run)["max"].add_prefix("phase_").to_dict(),
        }

    return pd.DataFrame(
        [line(study, run, runs[0]) for study, runs in studies.items() for run in runs]
    )


def model(arguments: argparse.Namespace, scratch: Path) -> pd.DataFrame:
    """Seconds per phase on the critical path, with a column for each number of ranks."""

    def column(ranks: int) -> pd.Series:
        settings: dict[str, object] = {"output.report": str(scratch / "report.html")}
        run = run_srec(arguments.config, scratch / "many.h5", settings, ranks, "", "--model-clock")
        if run["ranks"] < ranks:
            cause = "the job has no use for more, or memory no room"
            print(f"{run['ranks']} of {ranks} ranks worked: {cause}", file=sys.stderr)
        seconds = phase_table(run)["mean"]
        seconds["total"] = run["seconds"]
        return seconds.rename(run["ranks"])

    # The counts that fit this machine show how near the model comes to the wall's time.
    counts = {1, min(arguments.max_ranks, MOST_THREADS), *arguments.model}
    table = pd.concat(map(column, sorted(counts)), axis=1)
    table.loc["speedup"] = table.loc["total"].iloc[0] / table.loc["total"]
    return table.rename_axis("phase")


def plot(table: pd.DataFrame, path: Path) -> None:
    studies = table.groupby("study")
    figure, grid = plt.subplots(
        len(studies), 3, figsize=(11, 3.2 * len(studies)), layout="constrained", squeeze=False
    )
    for (study, runs), (phases, speedup, efficiency) in zip(studies, grid, strict=True):
        runs = runs.set_index("ranks")
        seconds = runs.filter(like="phase_").rename(columns=lambda name: name[len("phase_") :])
        title = f"{study} scaling: seconds per phase"
        seconds.plot.bar(ax=phases, stacked=True, rot=0, title=title, legend=False)
        phases.legend(fontsize=8, reverse=True, loc="center left", bbox_to_anchor=(1, 0.5))
        for axes, name, ideal in [
            (speedup, "speedup", runs.index),
            (efficiency, "efficiency", [1] * len(runs)),
        ]:
            axes.plot(runs.index, ideal, "--", color="grey", label="ideal")
            axes.plot(runs.index, runs[name], "o-", label="measured")
            axes.set_xscale("log", base=2)
            axes.set_xticks(runs.index, map(str, runs.index))
            axes.set(title=name, xlabel="ranks", ylim=(0, 1.1 * max(*ideal, *runs[name])))
        speedup.legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    arguments = parse_arguments()
    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    # Every node must reach the results, so they cannot go to the system's temporary folder.
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        if studies := measure(arguments, Path(scratch)):
            table = tabulate(studies)
            table.to_csv(output / "scaling.csv", index=False, float_format="%.5g")
            plot(table, output / "scaling.png")
            totals = table.drop(columns=table.filter(like="phase_").columns)
            totals = totals.dropna(axis=1, how="all").round(4)
            print("Measured", totals.to_string(index=False, na_rep=""), "", sep="\n")
        if arguments.only in (None, "model"):
            modelled = model(arguments, Path(scratch))
            modelled.to_csv(output / "model.csv", float_format="%.5g")
            print(
                "A MODEL, NOT A MEASUREMENT: seconds with a core for each rank, and quick disks.",
                modelled.round(3).to_string(),
                sep="\n",
            )


if __name__ == "__main__":
    exit_on_error(main)
