import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.readings import read_readings
from flowuq.datamodules.times import time_step
from flowuq.errors import FlowUQError

NAMES = ["s0", "s1"]
VALUES = [[1.5, 1234.25], [np.nan, -0.003], [2.0, 7.0]]
DAY = 86400.0


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "readings.csv"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "s0,s1\n1.5,1234.25\n,-0.003\n2,7",
        "\ufeffs0,s1\r\n1.5,1234.25\r\nNaN,-3e-3\r\n2,7\r\n\r\n",
        "s0,s1\r1.5,1234.25\rn/a,−0.003\r2,7\r",
        "s0;s1\n1,5;1234,25\n#N/A;-0,003\n2;7\n",
        "sep=;\ns0;s1\n1,5;1.234,25\n-;-0,003\n2;7\n;\n;\n",
        "s0\ts1\n1,5\t1\u00a0234,25\n\t-0,003\n2\t7\n",
        '"s0","s1"\n"1.5","1,234.25"\n"NULL","-0.003"\n"2","7"\n',
        '"s0","s1"\n"1,5","1234,25"\n"","-0,003"\n"2","7"\n',
        " S 1 , note, S0 ,\n1234.25, a;b, 1.5,\n-0.003, c;d, NA,\n7, e;f, 2,\n",
        "Tank 3, run 2\nExported:,today\n\ns0,s1\n1.5,1234.25\n\n,-0.003\n   \n2,7\n",
        "s0 [Pa],s1 (Pa)\n1.5,1234.25\n,-0.003\n2,7\n",
        "s0,s1\n[Pa],[Pa]\n1.5,1234.25\n,-0.003\n# recalibrated\n2,7\n",
        "# s0 s1\n1.5   1234.25\nnan\t-0.003\n2 7\n",
        "s0,s1\nm/s,deg C\n1.5,1234.25\n,-0.003\n2,7\n",
        "n,s0,s1\n1,1.5,1234.25\n2,,-0.003\n3,2,7\n,,\nTotal,3.5,1241.247\nMax,2,1234.25\n",
        ",s0,s1\n0,1.5,1234.25\n1,,-0.003\n2,2,7\n",
    ],
)
def test_every_way_of_saving_gives_the_same_readings(saved, text):
    readings = read_readings(saved(text), NAMES, step=1.0)
    np.testing.assert_array_equal(readings.values, VALUES)
    assert readings.time is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("s0,s1\n", "no rows"),
        ("s0,s1\n-,-\n1,2\n", "line 2 could be a row of units"),
        ("s0,s2\n1,2\n", "no column s1. Its columns are s0, s2"),
        ("s0,s1,s1\n1,2,3\n", "2 columns named s1"),
        ("s0,s1\n1,2\n3,about 4\n", "line 3: s1 is 'about 4', not a number"),
        ("s0,s1\n1,2\n\n3,inf\n", "line 4: s1 is infinite"),
        ("s0,s1\n1,2\n3\n4,5\n", "line 3 does not have a cell for each"),
        ("s0,s1\n1,5,2,5\n", "line 2 does not have a cell for each"),
        ('s0,s1\n"1,234",2\n', "line 2: s0 is '1,234', whose mark could be"),
        ("s0;s1\n1,5;2\n1.234;2\n", "line 3: s0 is '1.234', whose mark could be"),
        ("s0,s1\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("time,s0,s1\n0,1,2\n1,1,2\n0,1,2\n", "line 4: the time 0 comes twice"),
        ("time,s0,s1\n0,1,2\n1,1,2\n2.5,1,2\n", "line 4: the time moves on by 1.5"),
        ("time,s0,s1\n0,1,2\n,1,2\n", "line 3 has no time"),
        ("time,s0,s1\n2020-01-01,1,2\nLater,1,2\n", "line 3: the time 'Later' is not a date"),
        ("time,s0,s1\n13/01/2020,1,2\n01/14/2020,1,2\n", "line 3: the time '01/14/2020'"),
        ("time,s0,s1\n01/02/2020,1,2\n", "line 2: 01/02/2020 could have the day or the month"),
        (",s0,s1\n2020-01-02,1,2\n2020-01-02,1,2\n", "line 3: the time 2020-01-02 comes twice"),
    ],
)
def test_a_bad_table_gets_a_message_naming_the_cause(saved, text, message):
    with pytest.raises(FlowUQError, match=message):
        read_readings(saved(text), NAMES, step=1.0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-01-31", "2024-02-01"),
        ("2024-01-31T01:00+01:00", "2024-02-01T00:00:00Z"),
        ("2024/01/31 00:00", "2024/02/01 00:00"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/24 12:00 AM", "2/1/24 12:00 AM"),
        ("31.01.2024", "01.02.2024"),
        ("31 Jan 2024", "1 Feb 2024"),
        ("31-Jan-24", "01-Feb-24"),
        ('"January 31, 2024"', '"February 1, 2024"'),
    ],
)
def test_dates_in_their_usual_spellings(saved, first, second):
    readings = read_readings(saved(f"Time,s0\n{first},1\n{second},2\n"), ["s0"], DAY)
    np.testing.assert_array_equal(readings.time, np.array(["2024-01-31", "2024-02-01"], "M8[s]"))


def test_date_and_time_in_two_columns(saved):
    path = saved("date;time;s0\n31.01.2024;23:30;1\n01.02.2024;00:00;2\n")
    assert read_readings(path, ["s0"], 1800).time[1] == np.datetime64("2024-02-01")


def test_calendar_months_are_even_and_settle_the_order_of_day_and_month(saved):
    step = time_step(np.arange("2001-01", "2004-01", dtype="M8[M]").astype("M8[ns]"))
    readings = read_readings(saved("time,a\n01/01/2023,1\n01/02/2023,2\n01/03/2023,3"), ["a"], step)
    np.testing.assert_array_equal(readings.time, np.arange("2023-01", "2023-04", dtype="M8[M]"))
    with pytest.raises(FlowUQError, match="line 3: the time moves on by 45 days"):
        read_readings(saved("time,a\n2023-01-01,1\n2023-02-15,2\n"), ["a"], step)


def test_without_history_times_may_repeat(saved):
    readings = read_readings(saved("time,a\n5,1\n0.5,2\n0.5,3\n"), ["a"], step=None)
    assert readings.time.tolist() == [5, 0.5, 0.5]
    assert readings.values.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,a,b\n0,1,1\n1,,\n,,\n\n2,3,3\n3,,\n", [1, np.nan, 3, np.nan]),
        ("a,b\n1,1\n,\n\n3,3\n,\n,\n", [1, np.nan, 3]),
        ("a\n1\n\n3\n\n", [1, np.nan, 3]),
        ('a\n1\n""\n3\n', [1, np.nan, 3]),
        ("a\n1,5\n2,25\n", [1.5, 2.25]),
        ("a;b\n1,234;2,345\n", [1.234]),
    ],
)
def test_which_rows_are_steps(saved, text, expected):
    np.testing.assert_array_equal(read_readings(saved(text), ["a"], 1.0).values[:, 0], expected)


def test_sensors_named_like_numbers_or_time(saved):
    readings = read_readings(saved("Buoys\n41002,41001,t\n1,2,3\n"), ["41001", "41002", "t"], 1.0)
    assert readings.values.tolist() == [[2, 1, 3]]
    assert readings.time is None


def test_one_column_cannot_serve_two_sensors(saved):
    with pytest.raises(FlowUQError, match="no column A"):
        read_readings(saved("a\n1\n"), ["a", "A"], None)


def test_a_data_frame_with_dates_for_an_index():
    dates = pd.date_range("2020-01-01", periods=3)
    frame = pd.DataFrame(VALUES, dates, ["S0", "s1"]).astype({"S0": "Float64"})
    readings = read_readings(frame, NAMES, DAY)
    np.testing.assert_array_equal(readings.values, VALUES)
    np.testing.assert_array_equal(readings.time, dates)
    with pytest.raises(FlowUQError, match="row 2020-01-02"):
        read_readings(frame, NAMES, 3 * DAY)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 2**20)
    with pytest.raises(FlowUQError, match="257 MiB, and a text file may be at most 256"):
        tables.read_table(path)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", ".")]),
)
def test_floats_round_trip_exactly(saved, rows, dialect):
    text = pd.DataFrame(rows, columns=NAMES).to_csv(sep=dialect[0], decimal=dialect[1], index=False)
    np.testing.assert_array_equal(read_readings(saved(text), NAMES, None).values, rows)


CELLS = ["s0", "s1", "time", "date", "1", "2,5", "1e999", "2020-01-01", "1/2/03", "9:99", '"', "#"]


@given(
    st.lists(st.lists(st.sampled_from([*CELLS, ""]) | st.text(max_size=4), max_size=4), max_size=5),
    st.sampled_from(",;\t "),
    st.sampled_from([[], ["time", "s0", "s1"], ["s0", "s1"]]),
)
def test_any_text_gives_readings_or_our_own_error(saved, rows, separator, header):
    text = "\n".join(separator.join(row) for row in [header, *rows])
    try:
        readings = read_readings(saved(text), NAMES, 1.0)
    except FlowUQError:
        return
    assert readings.values.shape[1] == 2
    assert not np.isinf(readings.values).any()
