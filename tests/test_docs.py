"""The docs' configs run, the dry run is right, and released results still open."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from harness import ROOT, Result, blobs, cluster, predict, refusal, save, succeed

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFIGS = {
    f"{page.name}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S))
} | {path.name: path.read_text() for path in sorted(ROOT.glob("data/*.toml"))}


@pytest.mark.parametrize("name", CONFIGS)
def test_example_configs_run(tmp_path, name):
    x, y = blobs([150] * 20, columns=5)
    for data in ("data.h5", "flower.h5", "sheets.h5"):
        save(tmp_path / data, x - x.min(), y=y, ward=y // 2, som=y)
    (tmp_path / "config.toml").write_text(CONFIGS[name])
    summary = json.loads(succeed(tmp_path / "config.toml", "--json", ranks=2).stdout)
    assert summary["output"].startswith(str(tmp_path)), "paths start at the config's folder"
    assert sum(summary["sizes"]) == 3000


def test_the_config_page_names_every_key(tmp_path):
    path = save(tmp_path / "data.h5", blobs([50] * 2)[0])
    keys = json.loads(succeed("check", path, "--json", cwd=tmp_path).stdout)["cluster"]
    page = (ROOT / "docs/config.md").read_text()
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_init_prints_a_config_whose_every_line_is_valid(tmp_path):
    x, y = blobs([100] * 3)
    save(tmp_path / "data.h5", x, y=y)
    template = succeed("init").stdout
    for text in (template, re.sub(r"(?m)^# (\w+ =)", r"\1", template)):
        (tmp_path / "config.toml").write_text(text)
        assert "300 rows x 2 columns" in succeed("check", tmp_path / "config.toml").stdout


def test_check_foresees_the_run_and_writes_nothing(tmp_path):
    path = save(tmp_path / "data.h5", blobs([4000] * 3, columns=90)[0])
    forecast = json.loads(
        succeed("check", path, "-k3", "--ranks=48", "--json", cwd=tmp_path).stdout
    )
    assert [file.name for file in tmp_path.iterdir()] == ["data.h5"]
    assert forecast["cluster"] == cluster(path, k=3).summary["fit"]["cluster"]
    assert (forecast["groups"], forecast["prepared_columns"]) == (10, 48)
    assert "also an input" in refusal("check", path, "-o", path)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_commands(shell):
    assert "predict" in succeed("completions", shell).stdout


@pytest.mark.parametrize(
    ("version", "name", "rows"),
    [
        *((1, name, name) for name in ("narrow", "wide")),
        *((1, name, "positive") for name in ("cosine", "log1p", "arcsinh")),
        (2, "tree", "positive"),
    ],
)
def test_a_stored_result_opens_and_predicts(tmp_path, version, name, rows):
    """Never remake these fixtures: a new format version gets new ones beside them."""
    stored = ROOT / f"tests/fixtures/v{version}-{name}-result.h5"
    old = Result(shutil.copy(stored, tmp_path), {}, "")
    data = tmp_path / "data.h5"
    shutil.copy(ROOT / f"tests/fixtures/v1-{rows}-data.h5", data)
    new = predict(old, data)
    with h5py.File(old.path) as file:
        assert file.attrs["format_version"] == version
        levels = [f"levels/{k}/" for k in file.get("levels", [])]
    for level in ["", *levels]:
        assert np.array_equal(new[level + "labels"], old[level + "labels"])
        assert new[level + "confidence"] == pytest.approx(old[level + "confidence"], abs=1e-4)
    succeed("report", old.path)
