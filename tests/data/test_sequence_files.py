import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pplightning import InputError
from pplightning.data.readers import read_sequences
from pplightning.data.readers.options import Options

CLEAN = """id,label,time,x,y
b,007,0,1.5,-2
b,007,1,1234.25,0.5
b,007,2,,3
a,Wave é,0,4,5.125
a,Wave é,1,6,7
"""
EXPECTED = [[[1.5, 1234.25, np.nan], [-2, 0.5, 3]], [[4, 6], [5.125, 7]]]
HEADER, *ROWS = CLEAN.splitlines()


def times(spell):
    return re.sub(r"(?m)^(\w,[^,]+),(\d),", lambda m: f"{m[1]},{spell(int(m[2]))},", CLEAN)


SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "european thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "title": "sep=,\nGestures, by id\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "header case": CLEAN.replace(HEADER, "ID, Label ,TIME,X,y"),
    "spaces": CLEAN.replace(",", " , "),
    "row numbers": "\n".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *ROWS])),
    "not available": CLEAN.replace(",,", ",N/A,"),
    "unsorted": "\n".join([HEADER, ROWS[2], ROWS[4], ROWS[0], ROWS[3], ROWS[1]]),
    "first rows only": re.sub(r"(?m)^\w,[^,]+,([12]),", r",,\1,", CLEAN),
    "pasted together": "\n".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "totals": CLEAN + "Total,,4,1245.75,13.625\n",
    "notes": CLEAN.replace("\n", ",take 2\n").replace("y,take 2", "y,notes"),
    "decomposed accent": CLEAN.replace("é,0", "e\u0301,0"),
    "iso times": times(lambda t: f"2026-03-01T10:00:0{t}.5"),
    "local dates": times(lambda t: f"01/03/2026 10:00:0{t}"),
    "days": times(lambda t: f"{t + 12}.03.2026"),
    "stopwatch": times(lambda t: f"00:0{t}.0"),
}


def read(tmp_path, text, name="data.csv", **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sequences(str(tmp_path / name), Options(**options))


@pytest.mark.parametrize("kind", SAVED)
def test_a_csv_as_people_save_it(tmp_path, kind):
    split = read(tmp_path, SAVED[kind])
    assert split.ids.tolist() == ["b", "a"] and split.labels.tolist() == ["007", "Wave é"]
    np.testing.assert_equal(split.x, [np.array(sample) for sample in EXPECTED])


def test_channels_are_matched_by_name(tmp_path):
    split = read(tmp_path, "id,Y,note,x\n1,2,hello,3\n1,4,,5\n", names=["x", "y"])
    assert split.x[0].tolist() == [[3, 5], [2, 4]] and split.labels is None
    with pytest.raises(InputError, match="channel 'z'"):
        read(tmp_path, CLEAN, names=["x", "z"])


def test_rows_left_out_are_gaps_and_uneven_times_are_evened(tmp_path):
    text = "id,time,x\n" + "".join(f"a,{t},{t}\n" for t in (0, 1, 2, 5, 6))
    text += "".join(f"b,{t},{t}\n" for t in (0, 1, 1.4, 2.4, 4))
    gappy, uneven = read(tmp_path, text).x
    np.testing.assert_equal(gappy[0], [0, 1, 2, np.nan, np.nan, 5, 6])
    np.testing.assert_allclose(uneven[0], [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (CLEAN.replace("5.125", "five"), "line 5, column 'y': 'five'"),
        (CLEAN.replace("5.125", "inf"), "line 5"),
        (CLEAN.replace("5.125", "5,125"), "line 5 has more cells"),
        (CLEAN.replace("5.125", '"5,1"'), "decimal mark"),
        (CLEAN.replace("a,Wave é,1", "a,other,1"), "id a has the labels"),
        (CLEAN.replace("a,Wave é", "b,007"), "b has two rows with the same time"),
        (CLEAN.replace(",x,y", ",x,X"), "two columns"),
        ('id,x\na,"1,234"\n', "thousands or a fraction"),
        ("id,time,x\na,01/02/2026,1\na,02/01/2026,2\n", "day first or month first"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_csv_is_refused_by_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(
    st.lists(
        arrays(float, st.tuples(st.just(2), st.integers(2, 5)), elements=st.floats(-1e6, 1e6)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ".")]),
)
def test_any_numbers_survive_a_csv(tmp_path_factory, x, marks):
    separator, point = marks
    lines = [["id", "u", "v"]]
    for number, sample in enumerate(x):
        lines += [[str(number), *(f"{v:.5f}".replace(".", point) for v in row)] for row in sample.T]
    text = "\n".join(map(separator.join, lines))
    split = read(tmp_path_factory.mktemp("csv"), text, names=["u", "v"])
    for found, sample in zip(split.x, x, strict=True):
        np.testing.assert_allclose(found, sample, atol=1e-5)


def test_a_ts_file_reads_as_in_aeon_but_keeps_the_case_of_labels(tmp_path):
    from aeon.datasets import load_from_ts_file

    text = "# about\n@problemName t\n@timeStamps false\n@missing true\n@univariate false\n"
    text += "@equalLength false\n@classLabel true A a\n@data\n1,2,?:4,5,6:A\n7,8:9,1e1:a\n"
    split = read(tmp_path, text, "t.ts")
    np.testing.assert_equal(split.x, load_from_ts_file(str(tmp_path / "t.ts"))[0])
    assert split.labels.tolist() == ["A", "a"]
    with pytest.raises(InputError, match="line 10"):
        read(tmp_path, text.replace("7,8", "7"), "t.ts")


def test_arrays_are_read_and_pickles_are_not(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.ones((3, 2, 5)), y=[[1.0], [2.0], [1.0]])
    split = read_sequences(str(tmp_path / "a.npz"))
    assert split.labels.tolist() == [1, 2, 1] and split.x[0].shape == (2, 5)
    np.save(tmp_path / "b.npy", np.array([np.ones(2), np.ones(3)], object))
    with pytest.raises(InputError, match="Cannot read"):
        read_sequences(str(tmp_path / "b.npy"))
