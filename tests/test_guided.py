"""Updates, known classes, pairs and sub-clusters."""

import json
import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from harness import (
    ENVIRONMENT,
    ROOT,
    Threads,
    _job,
    blobs,
    cluster,
    command,
    overrides,
    predict,
    refusal,
    save,
    succeed,
)
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score


def update(result, path, ranks=1, **settings):
    return _job(["update", result.path, path], path.parent, ranks, settings)


def changes(result):
    return result.summary["fit"]["update"]


def around(folder, centres, rows=400, seed=0):
    """A file of unit Gaussians at these centres, and their classes."""
    y = np.repeat(np.arange(len(centres)), rows)
    x = np.asarray(centres, float)[y]
    return save(folder / f"batch-{seed}.h5", np.random.default_rng(seed).normal(x)), y


def numbers(result, y):
    """Each class's one cluster."""
    found = [np.bincount(result.labels[y == own]) for own in np.unique(y)]
    assert all(counts.max() > 0.97 * counts.sum() for counts in found)
    return [int(counts.argmax()) for counts in found]


def classes(result, folder=""):
    return np.array([name.decode() for name in result[f"{folder}clusters/class"]])


def write_pairs(path, pairs, header="a,b\n"):
    path.write_text(header + "".join(f"{a},{b}\n" for a, b in pairs))
    return str(path)


@pytest.mark.parametrize("columns", [2, 12])
def test_clusters_keep_their_numbers_and_new_populations_get_new_ones(tmp_path, columns):
    centres = np.pad([[0, 0], [12, 0], [0, 12], [12, 12], [24, 0]], [(0, 0), (0, columns - 2)])
    first_rows, y = around(tmp_path, centres[:3], [900, 600, 300])
    first = cluster(first_rows, k=3)
    same, y_same = around(tmp_path, centres[:3], [100, 300, 2000], seed=1)
    second = update(first, same)
    assert numbers(second, y_same) == numbers(first, y) == [0, 1, 2]
    assert [changes(second)[key] for key in ("appeared", "drifted", "merged")] == [[], [], []]

    more, y_more = around(tmp_path, centres, 200, seed=2)
    third = update(second, more)
    assert changes(third)["appeared"] == [3, 4] and changes(third)["number"] == 2
    assert numbers(third, y_more)[:3] == [0, 1, 2] and set(numbers(third, y_more)[3:]) == {3, 4}
    assert np.array_equal(predict(third, first_rows).labels, first.labels)
    assert np.array_equal(predict(third, more).labels, third.labels)
    assert len(set(predict(third, more, ranks=1).labels)) == 5
    for ranks in (3, Threads(2)):
        again = update(second, more, ranks=ranks)
        for name in ("labels", "confidence", "model/anchors", "model/reservoir/rows"):
            assert np.array_equal(again[name], third[name])


def test_a_population_that_comes_a_few_rows_at_a_time_is_found(tmp_path):
    centres = [[0, 0], [12, 0], [0, 9]]
    result = cluster(around(tmp_path, centres[:2])[0], k=2)
    for step in range(1, 8):
        result = update(result, around(tmp_path, centres, [100, 100, 5], seed=step)[0])
    path, y = around(tmp_path, centres, seed=9)
    assert numbers(predict(result, path), y)[2] == 2 and result.summary["k"] == 3


@pytest.mark.parametrize(("columns", "step"), [(2, 1.0), (2, 2.0), (10, 1.5)])
def test_a_drifting_blob_keeps_its_number_in_a_bounded_model(tmp_path, columns, step):
    centres = np.pad([[0.0, 0], [0, 14]], [(0, 0), (0, columns - 2)])
    path, y = around(tmp_path, centres, 2500)
    result = first = cluster(path, k=2)
    moving, sizes = numbers(first, y)[0], []
    for batch in range(1, 9):
        centres[0, 0] += step
        path, y_new = around(tmp_path, centres, 500, seed=batch)
        result = update(result, path)
        assert numbers(result, y_new) == numbers(first, y)
        assert [drift["cluster"] for drift in changes(result)["drifted"]] == [moving]
        sizes.append(result.path.stat().st_size)
    assert max(sizes) < 1.2 * sizes[0] and len(result["model/reservoir/rows"]) == 5000


def test_clusters_merge_when_their_gap_fills_and_a_number_is_never_used_twice(tmp_path):
    first = cluster(around(tmp_path, [[0, 40], [0, 0], [6, 0]], [900, 600, 300])[0], k=3)
    rng = np.random.default_rng(1)
    between = np.c_[rng.uniform(0.5, 5.5, 2000), rng.normal(size=2000)]
    merged = update(first, save(tmp_path / "between.h5", between))
    assert changes(merged)["merged"] == [{"cluster": 2, "into": 1}]
    assert set(merged.labels) == {1} and changes(merged)["clusters"] == [0, 1]
    later = update(merged, around(tmp_path, [[40, 40]], seed=2)[0])
    assert changes(later)["appeared"] == [3] and set(later.labels) == {3}
    succeed("report", later.path)


def test_a_rare_cluster_outlives_a_flood_of_other_rows(tmp_path):
    path, y = around(tmp_path, [[0, 0], [12, 0], [0, 30]], [1000, 900, 25])
    result = first = cluster(path, k=3)
    for step in (1, 2):
        result = update(result, around(tmp_path, [[0, 0], [12, 0]], 200_000, seed=step)[0])
    assert numbers(predict(result, path), y) == numbers(first, y)


def test_a_killed_update_loses_nothing(tmp_path):
    first = cluster(around(tmp_path, [[0, 0], [12, 0]])[0], k=2)
    path = around(tmp_path, [[0, 0], [12, 0]], 500_000, seed=1)[0]
    output = shutil.copy(first.path, tmp_path / "next.h5")
    before = first.path.read_bytes()
    job = subprocess.Popen(
        command("update", first.path, path, "-o", output, "-q"), env=os.environ | ENVIRONMENT
    )
    while job.poll() is None and not list(tmp_path.glob(".*.partial")):
        time.sleep(0.002)
    job.kill()
    assert job.wait() == -signal.SIGKILL
    assert first.path.read_bytes() == output.read_bytes() == before
    succeed("update", first.path, path, "-o", output)


def test_updates_that_cannot_work_are_refused(tmp_path):
    path = around(tmp_path, [[0, 0], [12, 0]])[0]
    first, out = cluster(path, k=2), ["-o", tmp_path / "out.h5"]
    assert "also an input" in refusal("update", first.path, path, "-o", first.path)
    assert "no effect" in refusal("update", first.path, path, *out, "--set", "cluster.k=3")
    assert "only a fit" in refusal("update", first.path, path, *out, "--set", "input.known=y")
    wide = around(tmp_path, [[0, 0, 0]], seed=1)[0]
    assert "2 columns" in refusal("update", first.path, wide, *out, ranks=2)
    assert "fit again" in refusal("update", cluster(path, k=2, method="kmeans").path, path, *out)
    old = [ROOT / f"tests/fixtures/v1-narrow-{name}.h5" for name in ("result", "data")]
    assert "fit again" in refusal("update", *old, *out)
    one = update(first, save(tmp_path / "one.h5", np.array([[12.0, 0]])))
    assert one.labels.tolist() == [first.labels[-1]]


def test_known_classes_name_clusters_and_leave_room_for_others(tmp_path):
    x, y = blobs([500] * 5, columns=6)
    # One class is two blobs, and the last blob has no known row.
    names = np.array(["B cell", "T cell", "T cell", "NK", ""])[y]
    given = np.where(np.arange(len(y)) % 25 == 0, names, "")
    given[25] = "NK"
    path = tmp_path / "cells.csv"
    lines = [",".join([*map(str, row), name]) for row, name in zip(x, given, strict=True)]
    path.write_text("\n".join(["a,b,c,d,e,f,expert", *lines]))
    result = cluster(path, input__known="expert")
    assert result.summary["k"] == 4 and result.summary["columns"] == 6
    assert np.mean(classes(result)[result.labels] == names) > 0.99
    guidance = result.summary["fit"]["guidance"]
    assert (guidance["known_rows"], guidance["known_rows_overruled"]) == (80, 1)
    assert np.array_equal(cluster(path, ranks=3, input__known="expert").labels, result.labels)

    new = save(tmp_path / "new.h5", blobs([500] * 5, columns=6)[0][::2] + 0.01)
    finer = cluster(path, k=[5, 4], input__known="expert")
    assert adjusted_rand_score(y, finer.labels) > 0.98
    for later in (predict(result, new), update(result, new), predict(finer, new)):
        assert np.mean(classes(later)[later.labels] == names[::2]) > 0.99


def test_known_classes_follow_shapes_and_cut_through_lumps(tmp_path):
    x, y = make_circles(6000, noise=0.04, factor=0.5, random_state=0)
    given = np.full(len(y), -1)
    given[[np.argmax(y == 0), np.argmax(y == 1)]] = [0, 1]
    result = cluster(save(tmp_path / "rings.h5", x, given=given), input__known="given")
    assert np.array_equal(classes(result)[result.labels].astype(int), y)

    x = np.random.default_rng(0).normal(size=(4000, 2))
    y = (x[:, 0] > x[:, 1]).astype(int)
    given = np.where(np.arange(len(y)) < 200, y, -1)
    result = cluster(save(tmp_path / "lump.h5", x, given=given), input__known="given")
    assert np.mean(classes(result)[result.labels].astype(int) == y) > 0.94


def test_known_rows_join_the_fit_however_few_are_drawn(tmp_path):
    x, y = blobs([100_000, 100_000, 4])
    given = np.full(len(y), -1)
    given[[0, 100_000, -1]] = [7, 8, 9]
    path = save(tmp_path / "data.h5", x, given=given)
    result = cluster(path, ranks=2, fit_rows=2000, input__known="given")
    assert np.array_equal(classes(result)[result.labels].astype(int), y + 7)


@pytest.mark.parametrize("spacing", [7.0, 40.0])
@pytest.mark.parametrize("partner", [1, 2, 3])
def test_two_must_links_choose_which_blobs_are_joined(tmp_path, spacing, partner):
    x, y = blobs([500] * 4, spacing=spacing)
    others = sorted({1, 2, 3} - {partner})
    pairs = write_pairs(tmp_path / "same.csv", np.array([[0, partner], others]) * 500 + 3)
    result = cluster(save(tmp_path / "data.h5", x), k=2, input__must_link=pairs)
    assert adjusted_rand_score(np.isin(y, others), result.labels) > 0.99
    assert result.summary["fit"]["guidance"]["must_link"]["broken"] == 0


def test_a_must_link_from_an_outlier_counts_for_its_nearest_blob(tmp_path):
    x, y = blobs([300] * 3, columns=1, spacing=30)
    x = np.c_[x, np.random.default_rng(1).normal(size=len(x))]
    x[0, 1] = 6.5
    same = write_pairs(tmp_path / "same.csv", [(0, 899)])
    result = cluster(save(tmp_path / "data.h5", x), k=2, input__must_link=same)
    assert adjusted_rand_score(y == 1, result.labels) == 1


def test_cannot_links_part_groups_and_broken_pairs_are_counted(tmp_path):
    path, y = around(tmp_path, [[0, 0], [7, 0], [40, 0]])
    assert numbers(cluster(path, k=2), y) == [0, 0, 1]
    apart = write_pairs(tmp_path / "apart.csv", [(5, 405)], header="")
    result = cluster(path, k=2, input__cannot_link=apart)
    assert numbers(result, y) == [1, 0, 0]
    assert np.array_equal(cluster(path, 3, k=2, input__cannot_link=apart).labels, result.labels)

    pairs = [(5, 405), (6, 806), (407, 807)]
    result = cluster(path, k=2, input__cannot_link=write_pairs(tmp_path / "apart.csv", pairs))
    broken = [[a, b] for a, b in pairs if result.labels[a] == result.labels[b]]
    counted = result.summary["fit"]["guidance"]["cannot_link"]
    assert counted == {"given": 3, "unused": 0, "broken": 1, "broken_rows": broken}
    same = write_pairs(tmp_path / "same.csv", [(5, 805)])
    assert numbers(cluster(path, input__must_link=same), y) == [0, 1, 0]


def test_pairs_may_be_ids_in_files_as_people_save_them(tmp_path):
    x, y = blobs([100] * 4)
    path = tmp_path / "data.csv"
    path.write_text("id,a,b\n" + "".join(f"c{at},{a},{b}\n" for at, (a, b) in enumerate(x)))
    (tmp_path / "config.toml").write_text(
        "[input]\npath = 'data.csv'\nmust_link = 'same.txt'\n[cluster]\nk = 2"
    )
    for text in [
        "c2,c302\nc102,c202\n",
        '\ufeff"from";"to"\r\n"c2";"c302"\r\n"c102";"c202"\r\n\r\n',
        "# a b\n2.0e+00 3.02e+02\n1.02e+02 2.02e+02\n",
        "2\t302\n102\t202",
    ]:
        (tmp_path / "same.txt").write_text(text)
        json.loads(succeed(tmp_path / "config.toml", "--json").stdout)
        with h5py.File(tmp_path / "result.h5") as file:
            assert adjusted_rand_score(np.isin(y, [0, 3]), file["labels"][:]) == 1
    for text, cause in [
        ("c2,c302\nc102,d202\n", 'line 2: no row has the id "d202"'),
        ("2,400\n", "from 0 to 399"),
        ("0,2,302\n", "index column"),
        ("0,1\n2,302\n", "pandas"),
    ]:
        (tmp_path / "same.txt").write_text(text)
        assert cause in refusal(tmp_path / "config.toml")


def test_contradictions_are_refused_with_their_rows(tmp_path):
    x, y = blobs([100] * 2)
    job = [save(tmp_path / "data.h5", x, y=y, none=y * 0 - 1), "-o", tmp_path / "out.h5"]
    same = write_pairs(tmp_path / "same.csv", [(3, 50), (120, 50), (8, 9)])
    apart = write_pairs(tmp_path / "apart.csv", [(1, 2), (3, 120)])
    settings = {"input__must_link": same, "input__cannot_link": apart}
    assert "rows 3 - 50 - 120" in refusal(*job, *overrides(settings), ranks=2)
    message = refusal(*job, *overrides({"input__must_link": same, "input__known": "y"}))
    assert "is known as" in message and "120" in message
    assert "no row a class" in refusal(*job, *overrides({"input__known": "none"}))
    assert "applies only" in refusal(*job, *overrides({"input__known": "y", "method": "ap"}))


def test_within_clusters_one_cluster_with_its_own_sample_and_axes(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 5)) * [5, 5, 0.01, 0.01, 0.01]
    inside, part = np.arange(len(x)) % 50 == 0, np.arange(600) % 3
    x[inside] = rng.normal(size=(600, 5)) * 0.01 + np.outer(part, [0, 0, 0, 0.2, 0])
    x[inside, 0] += 100
    x[1] = np.nan
    path = save(tmp_path / "data.h5", x)
    shared = {"preprocess__pca": 2, "preprocess__standardize": False, "fit_rows": 3000}
    first = cluster(path, k=2, input__missing="skip", **shared)
    within = f"{first.path}:{first.labels[0]}"
    result = cluster(path, k=3, input__within=within, **shared)
    assert result.summary["fit"]["fit_rows"] == result.summary["fit"]["within_rows"] == 600
    assert set(result.labels[~inside]) == {-1}
    assert adjusted_rand_score(part, result.labels[inside]) == 1
    assert np.array_equal(
        cluster(path, 3, k=3, input__within=within, **shared).labels, result.labels
    )
    assert np.array_equal(predict(result, path, input__within=within).labels, result.labels)
    succeed("report", result.path)

    same = write_pairs(tmp_path / "same.csv", [(0, 100), (0, 1)])
    joined = cluster(path, k=2, input__within=within, input__must_link=same, **shared)
    assert adjusted_rand_score(part == 1, joined.labels[inside]) == 1
    assert joined.summary["fit"]["guidance"]["must_link"]["unused"] == 1

    short = save(tmp_path / "short.h5", x[2:100])
    for data, value, output, cause in [
        (path, f"{first.path}:7", "out.h5", "has no rows"),
        (path, str(first.path), "out.h5", "result.h5:3"),
        (short, within, "out.h5", "has 30000 values"),
        (path, within, first.path, "also an input"),
    ]:
        assert cause in refusal(data, "-o", output, f"--set=input.within={value}", cwd=tmp_path)
