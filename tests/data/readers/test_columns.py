"""Clocks and bookkeeping are told by what they do, and leave the samples as they were."""

import numpy as np
import pandas as pd
import pytest

from pplightning import InputError
from pplightning.data.readers.tabular import header, lines, times
from pplightning.data.user import Files

X = np.random.default_rng(0).normal(size=(4, 2, 60)).round(3)
TAKE, STEP = np.divmod(np.arange(240), 60)
JITTERY = np.random.default_rng(1).integers(9, 13, 240)


def dates(start, step, form):
    return pd.date_range(start, periods=60, freq=step)[STEP].strftime(form)


CLOCKS = {
    "seconds": STEP / 50,
    "epoch": 1_700_000_000_000 + 20_000 * TAKE + 62 * STEP,
    "nanoseconds": 1_700_000_000_000_000_001 + 10**7 * np.arange(240),
    "jitter": JITTERY.cumsum(),
    "packets": STEP // 4 * 248 + STEP % 4,
    "pairs": (STEP + 1) // 2 * 40 + (STEP + 1) % 2,
    "stamped on arrival": STEP // 10 * 200,
    "whole seconds": 1_700_000_000 + np.arange(240) // 25,
    "16 bits": (65_000 + 20 * STEP) % 2**16,
    "with a unit": [f"{20 * step} ms" for step in STEP],
    "past midnight": dates("22:00", "10min", "%H:%M"),
    "seconds past midnight": dates("23:59:59", "20ms", "%H:%M:%S.%f"),
    "past noon": dates("11:59:30", "1s", "%I:%M:%S %p"),
    "yyyymmdd": dates("2024-01-15", "1D", "%Y%m%d").astype(int),
    "hhmmss": dates("10:59:30", "1s", "%H%M%S").astype(int),
    "iso": dates("2024-12-31 23:59:59", "20ms", "%Y-%m-%dT%H:%M:%S.%fZ"),
    "day first": dates("2024-01-15", "1D", "%d/%m/%Y"),
}


@pytest.fixture
def read(tmp_path):
    def read(columns, rows=slice(None), **settings):
        table = {"id": TAKE, "label": TAKE % 2, "x": X[:, 0].ravel(), "y": X[:, 1].ravel()}
        pd.DataFrame(table | columns).iloc[rows].to_csv(tmp_path / "a.csv", index=False)
        return Files(str(tmp_path / "a.csv"), **settings).train

    return read


@pytest.mark.parametrize("name", ["time", "stamp"])
@pytest.mark.parametrize("kind", CLOCKS)
def test_a_clock_of_any_name_is_no_channel_and_keeps_its_times(read, kind, name):
    split = read({name: CLOCKS[kind]})
    np.testing.assert_allclose(split.x, X)
    assert split.clock == name and np.concatenate(split.times).tolist() == list(CLOCKS[kind])


@pytest.mark.parametrize("kind", ["seconds", "epoch", "iso"])
def test_rows_in_any_order(read, kind):
    for rows in (np.random.default_rng(0).permutation(240), slice(None, None, -1)):
        split = read({"stamp": CLOCKS[kind]}, rows)
        np.testing.assert_allclose(split[split.ids.argsort()].x, X)


@pytest.mark.parametrize("kind", ["seconds", "nanoseconds", "past midnight", "yyyymmdd", "hhmmss"])
def test_rows_left_out_get_their_times_back(read, kind):
    split = read({"stamp": CLOCKS[kind]}, np.flatnonzero((STEP < 10) | (STEP > 24)))
    assert np.concatenate(split.times).tolist() == list(CLOCKS[kind])
    np.testing.assert_allclose(split.x, np.where(abs(np.arange(60) - 17) < 8, np.nan, X))


def test_bookkeeping_is_left_out_by_name(read):
    extra = {"row": np.arange(240), "packet": (STEP + 3) % 32, "trial": TAKE, "dt": JITTERY}
    split = read(extra | {"ms": JITTERY.cumsum(), "ok": STEP >= 0, "note": 'a "b",\nc'})
    np.testing.assert_allclose(split.x, X)
    assert split.clock == "ms"
    for name in (*extra, "ok", "note"):
        assert sum(f"Left out the column {name}," in note for note in split.notes) == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"left": 59 - STEP, "ms": 20 * STEP},
        {"ms": np.where(STEP % 4, np.nan, 20 * STEP)},
    ],
)
def test_a_countdown_or_a_sparse_stamp_leaves_the_rows_as_they_are(read, columns):
    np.testing.assert_allclose(read(columns).x, X)


def test_a_clock_that_sometimes_steps_back_is_no_channel(read):
    late = 10 * STEP + 12 * (STEP % 6 == 0)
    assert read({"ms": late}).channels == ["x", "y"]


def test_a_wait_is_a_gap_only_if_the_signal_moved_meanwhile(read):
    ms = (2 * JITTERY - 11).cumsum() + 200 * (STEP >= 30) + 1000 * TAKE
    still, moved = (np.sin((STEP + skipped * (STEP >= 30)) / 20) for skipped in (0, 20))
    assert read({"ms": ms, "x": still, "y": still}).x[0].shape == (2, 60)
    assert np.isnan(read({"ms": ms, "x": moved, "y": moved}).x[0][:, 32:47]).all()


def test_a_ramp_that_runs_both_ways_is_a_channel(read):
    assert read({"z": np.where(TAKE % 2, STEP, -STEP)}).channels == ["x", "y", "z"]


def test_a_distance_beside_the_clock_is_a_channel(read):
    assert read({"ms": 20 * STEP, "far": STEP**2}).channels == ["x", "y", "far"]


def test_settings_overrule_the_guesses(read):
    columns = {"height": STEP**2, "who": TAKE // 2, "ms": 20 * STEP}
    split = read(columns, channels=["HEIGHT", "x"], label="who", time="ms")
    assert split.channels == ["height", "x"] and split.labels.tolist() == list("0011")
    assert read(columns, time=False).times is None
    assert read({"id": TAKE // 2}, id=["id", "label"]).ids.tolist() == ["0/0", "0/1", "1/0", "1/1"]
    with pytest.raises(InputError, match=r"data\.time names 'millis'"):
        read(columns, time="millis")


def test_a_unit_is_read_if_the_column_has_only_one(read):
    cells = [f"{value} m/s2" for value in X[:, 0].ravel()]
    np.testing.assert_allclose(read({"x": cells}).x, X)
    with pytest.raises(InputError, match="line 241, column 'x': '3 mg'"):
        read({"x": [*cells[:-1], "3 mg"]})


def test_numbers_in_other_dress_are_refused_and_not_dropped(read):
    with pytest.raises(InputError, match="line 2, column 'y'"):
        read({"y": [f"[{value}]" for value in X[:, 1].ravel()]})


def test_rows_of_several_sensors_are_refused(read):
    with pytest.raises(InputError, match="'sensor' changes from row to row"):
        read({"sensor": ["acc", "gyro"] * 120})


def test_dates_are_held_compactly_whatever_the_blocks(read, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 1000)
    monkeypatch.setattr(times, "_BLOCK", 50)
    saved = np.where(TAKE < 2, "2024-01-15 10:30", "")  # dates, until they stop in a later block
    split = read({"stamp": CLOCKS["iso"], "saved": saved})
    np.testing.assert_allclose(split.x, X)
    assert split.times[0].dtype == np.dtypes.StringDType()
    assert np.concatenate(split.times).tolist() == list(CLOCKS["iso"])
    assert split.times[0].take([1, 99], mode="clip").tolist() == list(CLOCKS["iso"][[1, 59]])


@pytest.mark.parametrize("units", [",,g,g", ",,-,-", "-,-,-,-"])
def test_a_row_of_units_may_have_empty_cells(read, tmp_path, units):
    read({})
    names, rest = (path := tmp_path / "a.csv").read_text().split("\n", 1)
    path.write_text(f"{names}\n{units}\n{rest}")
    np.testing.assert_allclose(Files(str(path)).train.x, X)


def test_the_work_on_a_header_grows_as_its_columns_do(monkeypatch):
    key, calls = header.key, []
    monkeypatch.setattr(header, "key", lambda name: calls.append(name) or key(name))
    names = ",".join(f"t{step}" for step in range(500))
    assert header.read_header([f"{names}\n", "1.5," * 499 + "2\n"]).width == 500
    assert len(calls) < 10 * 500
