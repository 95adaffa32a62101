"""The HTML report: what it shows, and that it stays small, inert and self-contained."""

import base64
import csv
import json
import shutil
import struct
import zlib
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from harness import ROOT, Result, blobs, cluster, predict, refusal, save, succeed
from sklearn.neighbors import KNeighborsClassifier


class Page(HTMLParser):
    """A report's elements and pieces of text, by the heading that they come under."""

    def __init__(self, path):
        super().__init__()
        self.size, self.elements, self.text = path.stat().st_size, {"": []}, {"": []}
        self._heading = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        if tag == "h2":
            self._heading = None
        else:
            self.elements[self._heading].append((tag, dict(attributes)))

    def handle_data(self, data):
        if self._heading is None:
            self._heading, self.elements[data], self.text[data] = data, [], []
        elif data.strip():
            self.text[self._heading].append(data.strip())

    def find(self, heading, wanted):
        return [attributes for tag, attributes in self.elements[heading] if tag == wanted]

    def dots(self):
        return self.find("Rows by cluster", "circle")

    def places(self):
        return np.array([(int(dot["cx"]), int(dot["cy"])) for dot in self.dots()])

    def count(self, heading, tag, kind):
        return sum(kind in found.get("class", "").split() for found in self.find(heading, tag))

    def pixels(self, heading):
        """The report's PNGs hold one unfiltered byte for each pixel."""
        png = base64.b64decode(self.find(heading, "img")[0]["src"].split(",")[1])
        width, height = struct.unpack(">II", png[16:24])
        lines = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :])
        return np.frombuffer(lines, np.uint8).reshape(height, width + 1)[:, 1:]

    def assert_inert(self):
        for tag, attributes in sum(self.elements.values(), []):
            assert tag not in {"script", "iframe", "a", "object"}
            assert not any(name.startswith("on") for name in attributes)
            assert all(attributes.get(key, "data:").startswith("data:") for key in ("src", "href"))


def report(result):
    succeed("report", result.path)
    return Page(result.path.with_suffix(".html"))


@pytest.fixture
def data(tmp_path):
    x, y = blobs([350, 250, 150], columns=5)
    return save(tmp_path / "data.h5", x, y=y)


def test_a_run_draws_every_part_and_the_command_draws_the_same(data):
    path = data.with_name("page.html")
    result = cluster(data, ranks=2, input__truth="y", output__report=str(path))
    page = Page(path)
    assert list(page.text)[1:] == [
        *("Rows by cluster", "Clusters", "Profiles", "Tree", "Confidence", "Scores"),
        *("Confusion matrix", "Evidence for k", "Time per phase", "Settings"),
        *("Members' agreement", "Members' weights"),
    ]
    colors = [dot["fill"] for dot in page.dots()]
    assert sorted(np.unique(colors, return_counts=True)[1]) == [150, 250, 350]
    assert page.text["Confusion matrix"][-6:] == ["0", "350", "1", "250", "2", "150"]
    for name in ("stability", "silhouette"):
        assert f"{result['clusters/' + name][2]:.2f}" in page.text["Clusters"]
    assert str(result["clusters/example_rows"][2, 0]) in page.text["Clusters"]
    assert page.count("", "p", "warning") == 0
    assert f"{result['clusters/mean'][2, 0]:.3g}" in "".join(page.text["Profiles"])
    page.assert_inert()
    assert report(result).text == page.text


def test_known_classes_pairs_and_an_updates_changes_are_shown(tmp_path):
    x, y = blobs([200, 150, 100, 100])
    known = np.where(np.arange(450) % 10, b"", np.array([b"<a>T", b"B", b""])[y[:450]])
    (pairs := tmp_path / "pairs.csv").write_text("a,b\n1,2\n3,4\n")
    old = save(tmp_path / "old.h5", x[:450], kind=known)
    fitted = cluster(old, input__known="kind", input__must_link=str(pairs))
    page = report(fitted)
    page.assert_inert()
    assert " ".join(page.text["Guidance"]).endswith("known rows 35 35 0 must-links 2 2 0")
    assert {"known class", "<a>T", "B"} <= set(page.text["Clusters"])

    path = tmp_path / "updated.h5"
    succeed("update", fitted.path, save(tmp_path / "new.h5", x + 0.01), "-o", path)
    page = report(Result(path, {}, ""))
    assert page.text["Changes"][-3:] == ["change", "3", "appeared"]
    assert "<a>T" in page.text["Clusters"]


def test_the_map_parts_clusters_that_two_components_cannot(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(600) % 12
    x = rng.normal(size=(600, 12)) + 12 * np.eye(12)[y]
    result = cluster(save(tmp_path / "corners.h5", x), k=12)
    page = report(result)
    colors = [dot.get("stroke", dot["fill"]) for dot in page.dots()]
    kept = KNeighborsClassifier(15).fit(page.places(), colors).score(page.places(), colors)
    flat = result["preview/points"]
    assert kept > 0.99 > 0.9 > KNeighborsClassifier(15).fit(flat, y).score(flat, y)


def test_the_sample_is_bounded_and_shaky_clusters_are_flagged(tmp_path):
    x = np.random.default_rng(0).normal(size=(40_000, 2))
    result = cluster(save(tmp_path / "noise.h5", x), k=8, fit_rows=2000)
    with h5py.File(result.path, "r+") as file:
        file["clusters/stability"][...] = [1, 1, 0.5, 1, 1, 0.79, 0.81, 1]
    page, near = report(result), result["sample/rows"][result["sample/far"] == 0]
    assert 3400 < len(page.dots()) == len(near) <= 5500
    assert sum(dot["fill"] == "none" for dot in page.dots()) == result["region"][near].sum() > 0
    assert page.count("", "p", "warning") == 1 and "clusters 2, 5;" in page.text[""][-1]
    assert page.count("Clusters", "td", "shaky") == 2


def test_files_and_far_rows_are_named(tmp_path):
    x, _ = blobs([300, 200])
    fitted = cluster(save(tmp_path / "fit.h5", x), k=2)
    x[450:460] += 4 * (x[300:].mean(0) - x[:300].mean(0))
    save(tmp_path / "new-a.h5", x[:400]), save(tmp_path / "new-b.h5", x[400:])
    page = report(predict(fitted, tmp_path / "new-*.h5"))
    assert page.text["Sizes by file"][-6:] == ["new-a.h5", "300", "100", "new-b.h5", "0", "100"]
    assert "new-b.h5:50" in page.text["Far rows"]
    assert page.count("Rows by cluster", "path", "far") == 10
    assert page.count("", "p", "warning") == 1


def test_what_the_run_chose_is_a_note_and_examples_go_by_id(tmp_path):
    x, _ = blobs([100, 80], columns=4)
    rows = ([f"cell{row}", *values] for row, values in enumerate(x * [1, 1, 1, 1e5]))
    with open(data := tmp_path / "cells.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", *"abcd"], *rows])
    result = cluster(data, k=2)
    page = report(result)
    assert page.count("", "p", "note") == len(result.summary["notes"]) > 0
    assert page.count("", "p", "warning") == 0
    assert f"cell{result['clusters/example_rows'][1, 0]}" in page.text["Clusters"]


def test_the_tree_has_each_cluster_once_left_of_the_cut(tmp_path):
    result = cluster(save(tmp_path / "data.h5", blobs([200] * 5)[0]), k=5)
    page = report(result)
    tips = page.text["Tree"][page.text["Tree"].index("k = 5") + 1 :]
    clusters, shares = np.array(tips[::2], int), [float(tip.strip("%")) for tip in tips[1::2]]
    assert len(clusters) == 11 and np.count_nonzero(np.diff(clusters)) == 4
    assert np.bincount(clusters, shares) == pytest.approx([20] * 5, abs=0.5)


@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_a_version_1_result_is_drawn_whole(tmp_path, name):
    shutil.copy(ROOT / f"tests/fixtures/v1-{name}-result.h5", path := tmp_path / "old.h5")
    page = report(old := Result(path, {}, ""))
    assert set(page.text) >= {"Clusters", "Profiles", "Confidence", "Settings", "Members' weights"}
    assert len(page.dots()) == len(old["preview/rows"])
    assert {f"{size:,}" for size in old["clusters/size"]} <= set(page.text["Clusters"])
    assert any(text.startswith("▲") for text in page.text["Clusters"])


def test_a_remote_row_does_not_shrink_the_plot(tmp_path):
    x, _ = blobs([300, 300])
    x[7] = 1e12
    page = report(cluster(save(tmp_path / "remote.h5", x), k=2))
    assert len(page.dots()) == 599
    assert np.ptp(page.places(), axis=0).max() > 500
    assert "outside the frame: 1." in page.text["Rows by cluster"][0]


def test_parts_with_nothing_to_show_are_left_out(data):
    kmeans = report(cluster(data, method="kmeans", k=3))
    assert not {"Confidence", "Scores", "Members' weights", "Evidence for k"} & set(kmeans.text)
    fitted = cluster(data, k=[3, 2])
    assert {"3", "2"} <= set(report(fitted).text["Scores"])
    # Two of the three clusters are empty here.
    predicted = report(predict(fitted, save(data.with_name("new.h5"), blobs([9], columns=5)[0])))
    assert "Members' weights" not in predicted.text
    assert "NaN" not in str(predicted.text) + str(predicted.elements)


@pytest.mark.parametrize(
    "x", [np.arange(50.0)[:, None], np.ones((5, 3)), np.ones((50, 3)), np.ones((1, 2))]
)
def test_rows_with_no_second_dimension_are_drawn(tmp_path, x):
    page = report(cluster(save(tmp_path / "flat.h5", x), k=1))
    assert len(page.dots()) == len(x)


def test_a_cube_gets_a_map_of_its_middle_plane(tmp_path):
    classes = np.random.default_rng(0).integers(3, size=(3, 20, 1300))
    cube = 20.0 * classes[..., None] + np.random.default_rng(1).normal(size=(*classes.shape, 2))
    cube[1, 0, 3] = np.nan
    result = cluster(save(tmp_path / "cube.h5", cube), k=3, fit_rows=2000, input__missing="skip")
    page, shown = report(result), np.s_[1, ::3, ::3]
    expected = np.where(result.labels < 0, 252, 2 * result.labels + result["region"])
    assert np.array_equal(page.pixels("Label map"), expected[shown])
    assert page.pixels("Confidence map").shape == (7, 434)
    assert (
        str([*map(int, np.unravel_index(result["clusters/example_rows"][0, 0], classes.shape))])
        in page.text["Clusters"]
    )


@pytest.mark.parametrize("columns", [2, 40])
def test_markup_in_names_stays_text(tmp_path, columns):
    """Profiles are a table at the first width, and an image at the second."""
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', *range(2, columns)]
    classes = ["</td><a href=x>&amp;", "<!--"]
    x, y = blobs([50, 40], columns=columns)
    with open(data := tmp_path / "<iframe>.csv", "w", newline="") as file:
        rows = ([*row, classes[label]] for row, label in zip(x, y, strict=True))
        csv.writer(file).writerows([[*names, "kind"], *rows])
    page = report(cluster(data, k=2, input__truth="kind"))
    page.assert_inert()
    assert set(names[:2]) <= set(page.text["Profiles"])
    assert set(classes) <= set(page.text["Confusion matrix"])
    assert "Clusters of <iframe>.csv" in page.text[""]


def test_the_largest_tables_stay_under_three_megabytes(tmp_path):
    """No run gives tables as incompressible as these."""
    rng, k, columns = np.random.default_rng(0), 1000, 3000
    result = cluster(save(tmp_path / "data.h5", blobs([2500, 2500])[0]), k=2)
    result.summary |= {
        "k": k,
        "sizes": [10**9] * k,
        "columns": columns,
        "column_names": [f"{column}{'x' * 200}" for column in range(columns)],
        "classes": [f"{name}{'x' * 200}" for name in range(k)],
        "confusion": (rng.pareto(1, (k, k)) * 1000).astype(int).tolist(),
    }
    with h5py.File(result.path, "r+") as file:
        file.attrs["summary"] = json.dumps(result.summary)
        del file["clusters"]
        for name, width in {"mean": columns, "effect": columns, "marker_effects": 10}.items():
            file[f"clusters/{name}"] = rng.uniform(-3, 3, (k, width))
        file["clusters/markers"] = rng.integers(columns, size=(k, 10))
        file["clusters/example_rows"] = rng.integers(5000, size=(k, 10))
    page = report(result)
    assert page.pixels("Confusion matrix").shape == (k, k)
    assert page.size < 3e6


def test_bad_paths_and_damaged_results_are_refused(data):
    result, own = cluster(data, k=3), data.with_name("own.html")
    own.write_text("<p>mine</p>")
    assert "not an earlier result" in refusal("report", result.path, "-o", own)
    assert own.read_text() == "<p>mine</p>"
    assert "not a whole srec-mpi result" in refusal("report", data)
    with h5py.File(result.path, "r+") as file:
        file["preview/rows"][-1] = 10**6
    assert "damaged" in refusal("report", result.path)
