"""Delimited text as people save it: the same result as a clean file, or a message."""

import numpy as np
import pandas as pd
import pytest
from harness import cluster, overrides, refusal, save

RNG = np.random.default_rng(1)
X = RNG.normal(0, 20, (60, 3)).round(2)
FRAME = pd.DataFrame(X, columns=["width", "height", "mass"])
IDS = [f"s{row}" for row in range(len(X))]
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"
QUICK = {"method": "kmeans", "k": 3}


def csv(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def with_line(number, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


def write(folder, text):
    path = folder / "x.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def assert_holds(result, x, folder):
    expected = cluster(save(folder / "x.h5", x), **QUICK)
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_allclose(result["clusters/mean"], expected["clusters/mean"], rtol=1e-9)


SAME = {
    "no header": BODY,
    "no last line break": CLEAN.strip(),
    "byte-order mark": "\ufeff" + BODY,
    "CRLF": csv(lineterminator="\r\n"),
    "CR": csv(lineterminator="\r"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "decimal commas": csv(sep=";", decimal=",", header=False),
    "quoted decimal commas": csv(decimal=","),
    "spaces and decimal commas": csv(sep=" ", decimal=","),
    "pipes": csv(sep="|"),
    "aligned": FRAME.to_string(index=False),
    "padded": CLEAN.replace(",", " , "),
    "all quoted": csv(quoting=1),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n") + ",,\n,,\n",
    "title": "Survey, spring 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "title and no header": "Survey 2024\n" + BODY,
    "units": f"{HEADER}\ncm,cm,kg\n{BODY}",
    "separator hint": "sep=;\n" + csv(sep=";"),
    "comments": f"# made 1,2,3\n# {HEADER}\n{BODY}",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas' own names": csv(pd.DataFrame(X)),
    "typeset minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAME)
def test_saved_forms_read_as_the_clean_file(form, tmp_path):
    result = cluster(write(tmp_path, SAME[form]), **QUICK)
    assert_holds(result, X, tmp_path)
    if "width" in str(SAME[form]):
        assert result.summary["column_names"] == list(FRAME)


COUNT = [str(row) for row in range(len(X))]
SHUFFLED = [str(row * 37 % 61) for row in range(len(X))]
PADDED = [number.zfill(4) for number in SHUFFLED]
WITH_IDS = {
    "pandas' index": (FRAME.to_csv(), COUNT),
    "pandas' index and names": (pd.DataFrame(X).to_csv(), COUNT),
    "index and no header": (FRAME.to_csv(header=False), COUNT),
    "R's row names": (FRAME.set_axis(IDS).to_csv(index_label=False, sep=" ", quoting=2), IDS),
    "named id": (csv(FRAME.assign(CustomerID=SHUFFLED)), SHUFFLED),
    "leading zeros": (csv(FRAME.assign(code=PADDED)), PADDED),
    "text and no header": (csv(FRAME.assign(name=IDS), header=False), IDS),
}


@pytest.mark.parametrize("form", WITH_IDS)
def test_an_id_column_is_kept_and_is_no_feature(form, tmp_path):
    text, ids = WITH_IDS[form]
    result = cluster(write(tmp_path, text), **QUICK)
    assert_holds(result, X, tmp_path)
    assert result["ids"].astype(str).tolist() == ids
    assert any("gives the row ids" in note for note in result.summary["notes"])


def test_every_column_that_is_left_out_is_named(tmp_path):
    table = FRAME.assign(name=IDS, seen="2024-01-02", label=RNG.integers(3, size=len(X)), memo="")
    result = cluster(write(tmp_path, csv(table)), **QUICK)
    assert_holds(result, X, tmp_path)
    assert all(f'"{name}"' in " ".join(result.summary["notes"]) for name in list(table)[3:])


@pytest.mark.parametrize("name", ["species", "patient_id"])
def test_ids_are_distinct(name, tmp_path):
    table = FRAME.assign(**{name: ["a", "b", "c"] * 20})
    for path in (write(tmp_path, csv(table)), tmp_path / "x.parquet"):
        table.to_parquet(tmp_path / "x.parquet")
        assert "ids" not in cluster(path, **QUICK)
    result = cluster(write(tmp_path, csv(table.assign(tag=IDS))), **QUICK)
    assert result["ids"].astype(str).tolist() == IDS


@pytest.mark.parametrize("marks, delimiter", [(",.", ","), (",.", "\t"), (".,", ";"), (".,", ",")])
def test_thousands_are_read_where_both_marks_are_there(marks, delimiter, tmp_path):
    x = np.c_[X[:, :2] * 77.25, X[:, 2] * 100].round(2)
    x[:, 2] = x[:, 2].round()
    cells = pd.DataFrame(x, columns=list(FRAME)).map(lambda value: f"{value:,.2f}")
    cells["mass"] = cells["mass"].str.removesuffix(".00")
    cells = cells.map(lambda cell: cell.translate(str.maketrans(",.", marks)))
    assert_holds(cluster(write(tmp_path, csv(cells, sep=delimiter)), **QUICK), x, tmp_path)


def test_a_grids_axis_is_not_taken_for_row_numbers(tmp_path):
    grid = np.c_[np.arange(4500) % 1500, np.arange(4500) // 1500 * 900]
    table = pd.DataFrame(grid, columns=["x", "y"])
    assert_holds(cluster(write(tmp_path, csv(table)), **QUICK), grid, tmp_path)
    np.save(tmp_path / "x.npy", table.to_records(index=False))
    assert_holds(cluster(tmp_path / "x.npy", **QUICK), grid, tmp_path)


THOUSANDS = (X * 100).round() % 9000 + 1000
WHOLE = X[:, :2].astype(int)
RISING = FRAME.set_axis(np.cumsum(RNG.integers(1, 9, len(X)))).rename_axis("patient").to_csv()
SETTLED = {
    "years": ("2019,2020,2021\n" + BODY, "input.header", {"input__header": True}, X),
    "whole": (csv(pd.DataFrame(WHOLE)), "input.header", {"input__header": True}, WHOLE),
    "rising": (RISING, "input.ids", {"input__ids": 0}, X),
    "thousands": (
        csv(pd.DataFrame(THOUSANDS / 1000), sep="\t", decimal=",", float_format="%.3f"),
        "input.decimal",
        {"input__decimal": ","},
        THOUSANDS / 1000,
    ),
    "one column": (
        csv(FRAME[["mass"]], sep=";", decimal=","),
        "input.decimal",
        {"input__decimal": ","},
        X[:, 2],
    ),
}


@pytest.mark.parametrize("form", SETTLED)
def test_an_ambiguous_file_names_the_key_that_settles_it(form, tmp_path):
    text, key, settings, x = SETTLED[form]
    path = write(tmp_path, text)
    assert key in refusal(path, cwd=tmp_path)
    assert_holds(cluster(path, **QUICK, **settings), x, tmp_path)


MISTAKES = {
    "typo": (with_line(31, "1.5,2.x,3"), 'line 31: "2.x" in column "height"'),
    "typo in the first row": (with_line(2, "1.5,oops,x"), "line 2"),
    "short row": (with_line(9, "1.5,2"), "line 9: the row has 2 fields"),
    "short first row": (with_line(2, "1.5"), "line 2: the row has 1 field,"),
    "long row": (with_line(9, "1,5,2,3"), "line 9: the row has 4 fields"),
    "empty cell": (with_line(9, "1.5,,3"), "(line 9), column 1"),
    "open quote": (with_line(9, '1.5,"2,3'), "line 9: a quote opens"),
    "second header": (CLEAN + CLEAN, "line 62"),
    "currency": (csv(FRAME.assign(price="$1,200.50")), '"$1,200.50" in column "price"'),
    "mixed marks": (csv(sep=";", decimal=",") + "1.200;3;4\n", "one decimal mark"),
    "unquoted decimal commas": (HEADER + "\n" + BODY.replace(".", ","), "3 names"),
    "total": (csv(FRAME.assign(a=IDS)[["a", *FRAME]]) + "Total,1,2,3\n", "line 62: the last row"),
    "Latin-1 ids": (csv(FRAME.assign(name=[f"Zoë {at}" for at in IDS])).encode("latin-1"), "UTF-8"),
    "only a header": (HEADER, "no rows"),
    "empty": ("", "no rows"),
    "binary": (RNG.bytes(5000), "neither text nor a known format"),
}


@pytest.mark.parametrize("form", MISTAKES)
def test_a_mistake_is_reported_with_its_line(form, tmp_path):
    text, message = MISTAKES[form]
    assert message in refusal(write(tmp_path, text), *overrides(QUICK), cwd=tmp_path)


def test_missing_rows_keep_their_place_when_skipped(tmp_path):
    frame = FRAME.copy()
    frame.iloc[[0, 20]], frame.iloc[7, 1] = np.nan, np.nan
    result = cluster(write(tmp_path, csv(frame)), **QUICK, input__missing="skip")
    assert len(result.labels) == len(X)
    assert np.flatnonzero(result.labels < 0).tolist() == [0, 7, 20]


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_order_is_kept_when_ranks_start_within_quotes(ranks, tmp_path):
    rng = np.random.default_rng(ranks)
    x = rng.normal(size=(9000, 2)) * 10.0 ** rng.integers(3, size=(9000, 1))
    # Most of the file lies within quotes, and looks like rows.
    ids = [f'row {row} "' + "\n1,2,3" * rng.integers(30) for row in range(len(x))]
    result = cluster(write(tmp_path, csv(pd.DataFrame(x).assign(name=ids))), ranks, **QUICK)
    assert result["ids"].astype(str).tolist() == ids
    assert_holds(result, x, tmp_path)


@pytest.mark.parametrize(
    "line, message", [("1,2,x,", '"x"'), ('1,2,"3', "quote"), ("1,2,3,4", "memo")]
)
def test_a_mistake_in_the_last_rank_stops_all(line, message, tmp_path):
    text = f"{HEADER},memo\n" + BODY.replace("\n", ",\n") * 200 + line
    found = refusal(write(tmp_path, text), *overrides(QUICK), ranks=3, cwd=tmp_path)
    assert "line 12002" in found and message in found
