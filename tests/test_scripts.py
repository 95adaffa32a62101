"""The scaling study and the experiments, on tiny inputs."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from harness import BINARY, ENVIRONMENT, ROOT, blobs, save


def script(name, *arguments, code=0):
    done = subprocess.run(
        [sys.executable, ROOT / "scripts" / name, *map(str, arguments)],
        env=os.environ | ENVIRONMENT | {"SREC_MPI": str(BINARY)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


@pytest.fixture
def sets(tmp_path):
    (tmp_path / "sets").mkdir()
    for seed in range(3):
        x, y = blobs([60, 50, 40], columns=3, seed=seed)
        save(tmp_path / "sets" / f"set{seed}.h5", x, y=y)
    return tmp_path / "sets"


def test_scaling_measures_both_studies_and_leaves_the_configs_outputs_alone(sets, tmp_path):
    config, output = sets / "config.toml", tmp_path / "out"
    config.write_text('input = { path = "set0.h5", truth = "y" }\noutput.report = "mine.html"')
    before = set(sets.iterdir())
    printed = script("scaling.py", config, "-o", output, "--max-ranks", 3, "--repeats", 1)
    assert set(sets.iterdir()) == before
    assert {path.name for path in output.iterdir()} == {"scaling.csv", "scaling.png", "model.csv"}

    table = pd.read_csv(output / "scaling.csv", index_col=["study", "ranks"])
    assert table.rows.tolist() == [150, 150, 150, 150, 300, 450]
    assert table.ari_with_one_rank["strong"][3] == 1
    for study, ideal in [("strong", 1 / 3), ("weak", 1)]:
        seconds = table.seconds[study]
        assert table.efficiency[study][3] == pytest.approx(ideal * seconds[1] / seconds[3], 1e-3)
    model = pd.read_csv(output / "model.csv", index_col="phase")
    assert "NOT A MEASUREMENT" in printed
    assert list(model) == ["1", "3", "48"] and (model >= 0).all(axis=None)
    assert model[:-2].sum().tolist() == pytest.approx(model.loc["total"].tolist(), 0.01)


def test_experiments_rank_all_methods_with_the_users_own_and_resume(sets, tmp_path):
    scores, output = tmp_path / "scores.csv", tmp_path / "out"
    lines = [f"set{seed},worst $\\x$,0.1" for seed in range(3)]
    scores.write_text("\n".join(["dataset,method,nmi", *lines, "set0,patchy,0.9"]))
    common = [sets, "-o", output, "--seeds", 1, "--ranks", 1, "--sweep-on", "set1"]
    script("experiments.py", *common, "--studies", "methods", "neighbors")
    first = (output / "runs.csv").read_text()
    printed = script("experiments.py", *common, "--resume", "--scores", scores)
    assert (output / "runs.csv").read_text().startswith(first)

    runs = pd.read_csv(output / "runs.csv")
    expected = {"methods": 30, "anchor_selection": 3, "anchors": 6, "neighbors": 6, "members": 12}
    assert runs.study.value_counts().to_dict() == expected
    assert runs.query("study == 'methods'").nmi.min() > 0.9
    assert "without patchy" in printed
    assert any(line.split()[:3] == ["worst", "$\\x$", "11.0"] for line in printed.splitlines())
    plots = {path.stem for path in output.glob("*.png")}
    assert plots == {*expected, "ranks-nmi", "ranks-ari", "ranks-acc"} - {"methods"}


@pytest.mark.parametrize(
    ("line", "message"),
    [("set0,other,71.2", "fractions"), ("set9,other,0.7", "set9"), ("set0,=1+1,0.7", "formula")],
)
def test_experiments_refuse_bad_scores_before_any_run(sets, tmp_path, line, message):
    scores = tmp_path / "scores.csv"
    scores.write_text(f"dataset,method,nmi\n{line}")
    error = script("experiments.py", sets, "-o", tmp_path / "out", "--scores", scores, code=1)
    assert error.startswith("error: ") and message in error and error.count("\n") == 1
