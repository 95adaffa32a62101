"""What a result holds, how it joins back to the input, and what it may replace."""

import json
import resource

import h5py
import numpy as np
import pandas as pd
import pytest
from harness import blobs, cluster, overrides, predict, refusal, save, succeed

X, Y = blobs([4000, 3000, 2000], columns=3)
QUICK = {"method": "kmeans", "k": 3}
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize("ranks", [1, 3])
def test_cluster_tables_describe_the_labelled_rows(tmp_path, ranks):
    x = X + 1000
    x[[5, 8000], 1] = np.nan
    ids = np.arange(len(X))[::-1] + 2**60
    path = save(tmp_path / "x.h5", x, key=ids)
    result = cluster(path, ranks, **QUICK, input__missing="skip", input__ids="key")
    labels = result.labels
    assert np.flatnonzero(labels < 0).tolist() == [5, 8000]
    np.testing.assert_array_equal(result["ids"], ids)
    np.testing.assert_array_equal(result["clusters/size"], np.bincount(labels[labels >= 0]))
    for label, row in enumerate(result["clusters/typical_row"]):
        mean = x[labels == label].mean(axis=0)
        np.testing.assert_allclose(result["clusters/mean"][label], mean, rtol=1e-12)
        distances = np.linalg.norm(x - mean, axis=1)
        assert labels[row] == label and distances[row] <= np.quantile(
            distances[labels == label], 0.01
        )


def test_the_embedding_and_members_labels_take_the_cubes_shape(tmp_path):
    x = X.copy()
    x[0] = np.nan
    path = save(tmp_path / "x.h5", x.reshape(90, 100, 3))
    asked = {"output__embedding": True, "output__member_labels": True, "input__missing": "skip"}
    one, three = (cluster(path, ranks, k=3, members=4, **asked) for ranks in (1, 3))
    for name in ("labels", "confidence", "region", "embedding", "member_labels"):
        assert one[name].shape[:2] == (90, 100)
        np.testing.assert_array_equal(one[name], three[name])
    embedding, members = (one[name].reshape(len(X), -1) for name in ("embedding", "member_labels"))
    assert np.isnan(embedding[0]).all() and members[0].tolist() == [-1] * 4
    centres = np.array([embedding[1:][Y[1:] == blob].mean(axis=0) for blob in range(3)])
    nearest = np.linalg.norm(embedding[1:, None] - centres, axis=2).argmin(axis=1)
    assert (nearest == Y[1:]).mean() > 0.99
    assert pd.crosstab(members[1:, 0], Y[1:]).max(axis=1).sum() > 0.9 * len(X)


def test_labels_from_other_files_join_the_ensemble(tmp_path):
    np.save(tmp_path / "first.npy", Y)
    pd.DataFrame({"tool": np.array(list("uvw"))[Y]}).to_csv(tmp_path / "other.csv", index=False)
    outside = ["first.npy", "y", "other.csv:tool"]
    path = save(tmp_path / "x.h5", X, y=Y)
    result = cluster(path, 3, k=3, members=2, input__member_labels=outside, input__truth="y")
    assert result.summary["scores"]["ari"] == 1
    job = [path, "--set", "input.truth=first.npy", "-o", tmp_path / "first.npy"]
    assert "also an input" in refusal(*job)


def test_predict_flags_far_rows_and_checks_the_columns(tmp_path):
    FRAME.to_csv(tmp_path / "fit.csv", index=False)
    fitted = cluster(tmp_path / "fit.csv", k=3)
    new = pd.concat([FRAME[::90], FRAME[:2] + 500])
    new.to_csv(path := tmp_path / "new.csv", index=False)
    result = predict(fitted, path)
    np.testing.assert_array_equal(result.labels[:-2], fitted.labels[::90])
    assert result["far"][-2:].all() and result["far"][:-2].sum() <= 1
    assert result.summary["far_rows"] == result["far"].sum()
    succeed("predict", fitted.path, path, "-o", tmp_path / "out.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv")["far"], result["far"])

    new[["a", "b"]].to_csv(path, index=False)
    assert 'fitted on: "c"' in refusal("predict", fitted.path, path, cwd=tmp_path)
    new[["b", "a", "c"]].to_csv(path, index=False)
    np.testing.assert_array_equal(predict(fitted, path).labels, result.labels)


@pytest.mark.parametrize("ranks", [1, 3])
def test_exports_hold_the_labels_and_keep_the_model(tmp_path, ranks):
    save(tmp_path / "x.h5", X.reshape(90, 100, 3))
    for name in ("labels.csv", "labels.npy", "labels.tsv", "labels.csv"):
        done = succeed("x.h5", "-k", "3,5", "-o", name, "--json", ranks=ranks, cwd=tmp_path)
        summary = json.loads(done.stdout)
        assert summary["output"] == "labels.result.h5" and name in " ".join(summary["notes"])
        scores = succeed("score", name, "labels.result.h5", "--json", cwd=tmp_path)
        assert json.loads(scores.stdout)["ari"] == 1
    table = pd.read_csv(tmp_path / "labels.csv")
    assert list(table) == ["row", "labels", "confidence", "region", "far", "labels_k5"]
    with h5py.File(tmp_path / "labels.result.h5") as result:
        np.testing.assert_array_equal(
            np.load(tmp_path / "labels.npy"), result["labels"], strict=True
        )
        np.testing.assert_array_equal(table["row"], np.arange(len(X)))
        np.testing.assert_array_equal(table["labels_k5"], result["levels/5/labels"][...].ravel())
        np.testing.assert_array_equal(
            table["confidence"].astype("f4"), result["confidence"][...].ravel()
        )
    succeed("predict", "labels.result.h5", "x.h5", "-o", "again.npy", cwd=tmp_path)
    assert (tmp_path / "again.npy").read_bytes() == (tmp_path / "labels.npy").read_bytes()


def test_an_export_of_several_files_names_each_rows_file(tmp_path):
    np.save(tmp_path / "a.npy", X[:5])
    np.save(tmp_path / "b.npy", X[5:])
    succeed("?.npy", "-o", "out.csv", *overrides(QUICK), cwd=tmp_path)
    table = pd.read_csv(tmp_path / "out.csv")
    assert table[["file", "row"]][4:6].to_numpy().tolist() == [["a.npy", 4], ["b.npy", 0]]


def test_a_text_id_stays_text_in_a_spreadsheet(tmp_path):
    plain = ["AAAC-1", "Zoë, Jo", 'the "one"', "42", "marble7"]
    risky = ["007", "1E5", "SEPT2", "1-2", "=1+1", "@a", "-x", "TRUE", "1234567890123456789"]
    FRAME[:14].assign(id=plain + risky).to_csv(tmp_path / "x.csv", index=False)
    succeed("x.csv", "-o", "out.csv", *overrides(QUICK), cwd=tmp_path)
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)["id"]
    assert written.tolist() == plain + [f'="{text}"' for text in risky]
    np.save(tmp_path / "x.npy", X[:14])
    again = cluster(tmp_path / "x.npy", **QUICK, input__ids="out.csv:id")
    assert [text.decode() for text in again["ids"]] == plain + risky


def test_only_our_own_unchanged_output_is_replaced(tmp_path):
    FRAME.to_csv(tmp_path / "x.csv", index=False)
    np.save(tmp_path / "mine.npy", Y)
    save(tmp_path / "mine.h5", X, labels=Y)
    save(tmp_path / "taken.result.h5", X)
    (tmp_path / "link.csv").symlink_to("x.csv")
    succeed("x.csv", "-o", "edited.csv", *overrides(QUICK), cwd=tmp_path)
    edited = tmp_path / "edited.csv"
    edited.write_text(edited.read_text().replace("labels", "groups"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in {
        "x.csv": "also an input",
        "link.csv": "also an input",
        "mine.npy": "not an earlier result",
        "mine.h5": "not an earlier result",
        "taken.csv": "not an earlier result",
        "edited.csv": "not an earlier result",
        "nowhere/out.csv": "folder exists",
    }.items():
        # Too large a k would be found later, so the path is checked first.
        assert cause in refusal("x.csv", "-k", "1000", "-o", name, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["out.h5", "out.csv"])
def test_a_write_that_fails_at_any_point_leaves_the_earlier_result(tmp_path, name):
    FRAME.assign(id=[f"row {row}" for row in range(len(X))]).to_csv(tmp_path / "x.csv", index=False)
    job = ["x.csv", "-o", name, *overrides(QUICK)]
    succeed(*job, cwd=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    size = max(len(data) for path, data in before.items() if path.suffix == ".h5")
    for limit in [0, *np.geomspace(500, size - 20_000, 12).astype(int)]:

        def fill_the_disk(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        message = refusal(*job, code=1, cwd=tmp_path, preexec_fn=fill_the_disk)
        assert "cannot write out." in message and "File too large" in message, message
        assert message.count("\n") == 1
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
