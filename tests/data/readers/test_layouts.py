"""The same takes, saved in each layout, are read as the same samples."""

from pathlib import Path

import numpy as np
import pytest

from pplightning import InputError
from pplightning.data.readers import read_recordings, read_samples
from pplightning.data.readers.tabular import lines as table_lines
from pplightning.data.user import Files
from pplightning.inputs.sequences import SequenceInputs

LABELS = ["flex"] * 3 + ["punch"] * 3
X = np.random.default_rng(0).normal(size=(6, 2, 120)).round(3)
MODEL = SequenceInputs([0, 0], [1, 1], 16, names=["x", "y"])
NUMBERS = range(6)


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(number, form="{x},{y}"):
    """`t` starts again in each take, `ms` runs on with a pause, and `n` runs on without."""
    return "".join(
        form.format(x=x, y=y, label=LABELS[number], take=number, t=step / 50, step=step,
                    n=120 * number + step, ms=20 * step + 9000 * number + 700 * number**2) + "\n"
        for step, (x, y) in enumerate(X[number].T)
    )  # fmt: skip


def a_take(name, header="x,y\n", form="{x},{y}"):
    return {name.format(label=LABELS[n], n=n): header + rows(n, form) for n in NUMBERS}


def a_class(mark, header="x,y\n", form="{x},{y}"):
    takes = [rows(n, form) + mark for n in NUMBERS]
    return {"flex.csv": header + "".join(takes[:3]), "punch.csv": header + "".join(takes[3:])}


def one_file(header, form, between=""):
    return {"all.csv": header + "\n" + "".join(rows(n, form) + between for n in NUMBERS)}


def write(files):
    for name, text in files.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(text, encoding="utf-8")
    return "data"


LAYOUTS = {
    "folders": a_take("{label}/{n}.csv"),
    "needless parents": a_take("export/all/{label}/take {n}.CSV"),
    "dotted names": a_take("{label}.x{n}.csv") | {"README.txt": "Recorded in 2026."},
    "dotted names in a parent": a_take("export/{label}.{n}.csv"),
    "numbered names": a_take("{label}_0{n}.txt"),
    "a stray file": a_take("{label}/{n}.csv") | {"sum.csv": "x,y\n1,2\n3,1\n", "flex/9.csv": ""},
    "no header": a_take("{label}/{n}.csv", "", "{ms},{x},{y}"),
    "spaces": a_take("{label}/{n}.txt", "", "  {x}   {y}"),
    "a preamble": a_take("{label}/{n}.csv", "# Logger 2\nRate,50\n\nt,x,y\ns,g,g\n", "{t},{x},{y}"),
    "blank lines": a_class("\n"),
    "a stray blank line": {
        name: text.replace("\n", "\n\n", 2) for name, text in a_class("\n").items()
    },
    "empty rows": a_class(",\n"),
    "repeated headers": a_class("x,y\n"),
    "a sketch's words": a_class("Waiting for motion\n", "IMU ready\nRate = 50 Hz\nx,y\n"),
    "serial monitor": a_class("10:00:01.5 -> \n", "10:00:00.1 -> x,y\n", "10:00:01.5 -> {x},{y}"),
    "serial plotter": a_class("\n", "", "x:{x}\ty:{y}"),
    "a clock that restarts": a_class("", "t,x,y\n", "{t},{x},{y}"),
    "a count of steps": a_class("", "ms,x,y,step\n", "{n}0,{x},{y},{step}"),
    "a clock that pauses": a_class("", "millis,x,y\n", "{ms},{x},{y}"),
    "ids in each class's file": a_class("", "id,x,y\n", "{take},{x},{y}"),
    "a device's id": a_class("\n", "id,x,y\n", "7,{x},{y}"),
    "a last line cut short": a_take("{label}/{n}.csv", "x,y,t\n", "{x},{y},{t}")
    | {"flex/0.csv": "x,y,t\n" + rows(0, "{x},{y},{t}") + "0.5,0."},
    "stretches": one_file("x,y,label", "{x},{y},{label}", "0.1,0.2,\n0.3,0.1,NA\n"),
    "labels and restarts": one_file("label,t,x,y", "{label},{t},{x},{y}"),
    "labels and pauses": one_file("label,t,x,y", "{label},{ms},{x},{y}"),
}
DECIDED = {
    "no marks": (a_class(""), {"steps": 120}, "data.steps"),
    "a blank line a row": (a_class("\n\n", form="{x},{y}\n"), {"steps": 120}, "data.steps"),
    "numbered takes": (a_class("", "trial,x,y\n", "{take},{x},{y}"), {"id": "trial"}, "id=trial"),
    "rows sorted by label": (one_file("label,x,y", "{label},{x},{y}"), {"steps": 120}, "steps"),
    "another label": (
        one_file("move,t,x,y", "{label},{t},{x},{y}"), {"label": "move"}, "label=move"
    ),
    "people's folders": (
        {f"p{n % 3}/{LABELS[n]}/{n}.csv": "x,y\n" + rows(n) for n in NUMBERS},
        {"label": "/2"},
        "label=/2",
    ),
    "an id a row": (
        one_file("id,label,t,x,y", "{n},{label},{t},{x},{y}"), {"id": False}, "'id'.*id=false"
    ),
}  # fmt: skip


def assert_the_takes(split):
    order = np.argsort([np.argmin(np.abs(X[:, 0, 0] - sample[0, 0])) for sample in split.x])
    np.testing.assert_allclose(split[order].x, X)
    assert split[order].labels.tolist() == LABELS and len(set(split.ids)) == 6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_needs_no_setting(layout):
    assert_the_takes(Files(write(LAYOUTS[layout])).train)


@pytest.mark.parametrize("layout", ["folders", "dotted names", "blank lines", "no header"])
def test_a_model_reads_the_same_layouts(layout):
    assert_the_takes(read_samples(write(LAYOUTS[layout]), MODEL))


@pytest.mark.parametrize("layout", DECIDED)
def test_a_doubtful_layout_names_the_setting_that_decides(layout):
    files, settings, hint = DECIDED[layout]
    with pytest.raises(InputError, match=hint):
        _ = Files(write(files)).train
    assert_the_takes(Files("data", **settings).train)


def test_blocks_and_orders_of_columns_make_no_difference(monkeypatch):
    monkeypatch.setattr(table_lines, "_BLOCK", 500)
    files = a_class("\n") | {"punch.csv": a_class("\n", "Y;X\n", "{y};{x}")["punch.csv"]}
    assert_the_takes(Files(write(files)).train)


def test_a_list_of_files_or_folders():
    write(LAYOUTS["folders"])
    assert_the_takes(Files(["data/flex", "data/punch"]).train)
    assert_the_takes(Files([f"data/{LABELS[n]}/{n}.csv" for n in NUMBERS]).train)


@pytest.mark.parametrize("names", [("train/", "test/"), ("all/Training/", "all/Testing/")])
def test_train_and_test_folders(names):
    write(a_take(names[0] + "{label}/{n}.csv") | {names[1] + "flex/7.csv": "y,x\n" + rows(0)})
    data = Files("data")
    assert_the_takes(data.train)
    np.testing.assert_allclose(data.test.x, X[:1, ::-1])
    assert data.test.labels.tolist() == ["flex"]


def test_a_raw_recording_is_one_sample_with_its_name_and_times():
    split = read_samples(write({"new.csv": "ms,y,x\n" + rows(1, "{ms},{y},{x}")}), MODEL)
    np.testing.assert_allclose(split.x, X[1:2])
    assert split.labels is None and split.ids.tolist() == ["new.csv"] and split.clock == "ms"
    assert split.times[0][:2].tolist() == [9700, 9720]


def test_a_recording_is_read_whole_with_its_stretches():
    (recording,) = read_recordings(write(LAYOUTS["stretches"]), MODEL)
    assert recording.x.shape == (2, 732) and len(Files("data").train.background) == 6
    assert recording.stretches == [(LABELS[n], 122 * n, 122 * n + 120) for n in NUMBERS]
    np.testing.assert_allclose([recording.x[:, a:b] for _, a, b in recording.stretches], X)


def test_background_classes_are_not_classes_and_the_notes_say_so():
    write(a_take("{label}.{n}.csv", "ms,x,y,who\n", "{ms},{x},{y},{take}") | {"a.pdf": ""})
    train = Files("data", background=["punch"]).train
    np.testing.assert_allclose(train.background, X[3:])
    notes = " ".join(train.notes)
    for said in (
        "3 sequences of 120 steps",
        "Classes: flex (3).",
        "x, y.",
        "is ms",
        "50 Hz",
        "who, which is constant",
        "a.pdf",
        "not as classes: punch (3)",
    ):
        assert said in notes
    with pytest.raises(InputError, match="'idle'"):
        _ = Files("data", background=["idle"]).train


def test_a_long_file_of_background_needs_no_takes():
    write(a_class("\n") | {"idle.csv": a_class("")["flex.csv"]})
    with pytest.raises(InputError, match=r"idle\.csv.*data\.steps"):
        _ = Files("data").train
    assert Files("data", background="idle").train.background[0].shape == (2, 360)


def test_labels_that_a_model_lacks_are_named():
    split = Files(write(LAYOUTS["folders"])).train
    assert split.unmatched(np.array(["flex", "punch"])) == []
    assert "punch (3)" in split.unmatched(np.array(["flex"]))[0]
    (note,) = split.unmatched(np.array(["FLEX", "PUNCH"]))
    assert all(part in note for part in ("No label matches", "'flex'", "'FLEX'"))


def series(steps, header, form, separator=","):
    x = np.sin(np.arange(steps) / 4 + np.arange(6)[:, None] * 2).round(4)
    names = separator.join(header[1].format(step) for step in range(steps)) if header else ""
    lines = [form.format(n=n, c=n // 3 + 1, v=separator.join(map(str, x[n]))) for n in NUMBERS]
    return x, "\n".join([header[0].format(names), *lines] if header else lines)


@pytest.mark.parametrize("steps", [24, 150])
@pytest.mark.parametrize(
    ("name", "header", "form", "separator"),
    [
        ("a.csv", ("id,label,{}", "t{}"), "{n},{c},{v}", ","),
        ("a.csv", ("{},label", "{}"), "{v},{c}", ","),
        ("a.csv", (",label,{}", "step_{}"), "{n},{c},{v}", ","),
        ("a.csv", ("label,{}", "{}0.5"), "{c},{v}", ","),
        ("a.tsv", None, "{c}\t{v}", "\t"),
        ("a.txt", None, "  {c}.0000000e+00  {v}", "  "),
        ("a.csv", None, "{v},{c}", ","),
    ],
)
def test_a_series_a_row(steps, name, header, form, separator):
    x, text = series(steps, header, form, separator)
    train = Files(write({name: text})).train
    np.testing.assert_allclose(train.x, x[:, None])
    assert train.labels.tolist() == list("111222")


@pytest.mark.parametrize("header", [True, False])
def test_series_of_whole_numbers_that_rise_from_row_to_row(header):
    x = np.random.default_rng(0).integers(1, 4, (36, 80)).cumsum(0) + np.arange(80) % 2 * 50
    lines = [["label", *(f"t{step}" for step in range(80))]] * header
    lines += [[n // 6 + 1, *row] for n, row in enumerate(x)]
    train = Files(write({"a.csv": "\n".join(",".join(map(str, line)) for line in lines)})).train
    np.testing.assert_allclose(train.x, x[:, None])


def test_many_numbered_columns_that_could_be_channels():
    x = np.random.default_rng(0).normal(size=(40, 16)).cumsum(0).round(2)
    text = ",".join(f"emg{n}" for n in range(16)) + "\n"
    text += "\n".join(",".join(map(str, row)) for row in x)
    write({"a/1.csv": text, "b/1.csv": text})
    with pytest.raises(InputError, match=r"data\.steps=16 or with data\.channels=all"):
        _ = Files("data").train
    np.testing.assert_allclose(Files("data", channels="all").train.x, [x.T, x.T])
    assert len(Files("data", steps=16).train) == 80
