"""Logs as solvers, data loggers and buoys write them."""

import random
import zipfile

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.datamodules.readers.readings import read_readings
from flowuq.errors import FlowUQError

NAN = np.nan
PROBES = "# Probe 0 (0.1 0 0)\n# Probe 1 (9 0 0)  # Not Found\n"
SCALARS = "  0.5   1.5  -1e+300\n  1     2.5  -1e+300\n"
LVM = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\n***End_of_Header***\t\n\t\n"


def segment(clock, names, rows):
    return (
        f"Channels\t2\t\t\nSamples\t2\t2\t\nDate\t2024/05/01\t2024/05/01\t\nTime\t{clock}\t{clock}\t\n"
        "Y_Unit_Label\tPa\t°C\t\nX0\t0,0E+0\t0,0E+0\t\nDelta_X\t0,250000\t0,250000\t\n"
        f"***End_of_Header***\t\t\t\nX_Value\t{names}\tComment\n{rows}\t\n"
    )


def hours(*numbers, day="2024-05-01"):
    return pd.Timestamp(day) + pd.to_timedelta(numbers, "h")


# The text of a file, and its times, columns and units.
LOGS = {
    "probes": (PROBES + "# Time 0 1\n" + SCALARS, [0.5, 1], {"0": [1.5, 2.5], "1": [NAN] * 2}, {}),
    "probes, two lines of header": (
        PROBES + "#   Probe   0   1\n#   Time\n" + SCALARS,
        [0.5, 1],
        {"0": [1.5, 2.5], "1": [NAN] * 2},
        {},
    ),
    "vector probes": (
        "#  x  0.1  9\n#  y  0  0\n#  z  0  0\n#  Time\n2 (1 2 3) (4 5 6e-1)\n",
        [2],
        {"0:0": [1], "0:1": [2], "0:2": [3], "1:0": [4], "1:1": [5], "1:2": [0.6]},
        {},
    ),
    "Fluent, restarted": (
        '"p-rfile"\n"Time Step" "p etc.."\n("Time Step" "flow-time" "p(tap 1)" "delta-time")\n'
        '1 0.1 7 0.1\n2 0.2 0 0.1\n("Time Step" "flow-time" "p(tap 1)" "delta-time")\n'
        "2 0.2 8 0.1\n3 0.3 9 0.1\n",
        [0.1, 0.2, 0.3],
        {"p(tap 1)": [7, 8, 9]},
        {},
    ),
    "Fluent, steady": (
        '"cd"\n("Iteration" "cd")\n5 1.5\n6 1.25\n',
        [5, 6],
        {"cd": [1.5, 1.25]},
        {},
    ),
    "LabVIEW": (
        LVM + segment("10:00:00", "p\tT (wall)", "3,0\t1,234\t20\tcalm, dry\n3,25\t2,345\n"),
        [3, 3.25],
        {"p": [1.234, 2.345], "T (wall)": [20, NAN]},
        {"p": "Pa", "T (wall)": "\ufffdC"},
    ),
    "LabVIEW, segments without times": (
        LVM
        + segment("10:00:00,123456789012345", "p\tT", "\t1\t5\n\t2\t6\n")
        + segment("10:00:01,123456789012345", "p\tT", "\t3\t7\n\t4\t8\n"),
        [0, 0.25, 1, 1.25],
        {"p": [1, 2, 3, 4], "T": [5, 6, 7, 8]},
        {"p": "Pa", "T": "\ufffdC"},
    ),
    "LabVIEW, commas and a time for each channel": (
        "LabVIEW Measurement,\nSeparator,Comma\n***End_of_Header***,\nY_Unit_Label,g,,V,\n"
        "***End_of_Header***,,\nX_Value,a,X_Value,b,Comment\n0.0,1,0.0,3\n0.5,2,0.5,4\n",
        [0, 0.5],
        {"a": [1, 2], "b": [3, 4]},
        {"a": "g", "b": "V"},
    ),
    "TOA5": (
        '"TOA5","pier","CR6","1","OS","CPU:a.CR6","2","Hourly"\n'
        '"TIMESTAMP","RECORD","T(1)","T(2)","State"\n"TS","RN","Deg C","",""\n'
        '"","","Avg","Avg","Smp"\n"2024-05-01 00:00:00",7,"NAN",-7999,"ok"\n'
        '"2024-05-01 01:00:00",8,1.5,"INF","ok"\n"2024-05-01 02:00:00",9,2,3,"ok"\n',
        hours(0, 1, 2),
        {"T(1)": [NAN, 1.5, 2], "T(2)": [NAN, NAN, 3]},
        {"T(1)": "Deg C"},
    ),
    "NDBC, newest first": (
        "#YY  MM DD hh mm WDIR  WVHT   PRES\n#yr  mo dy hr mn degT     m    hPa\n"
        "2024 05 01 01 30   99 99.00  999.0\n2024 05 01 01 00  999    MM 9999.0\n"
        "2024 05 01 00 30   10  9.90 1001.5\n",
        hours(0.5, 1, 1.5),
        {"WDIR": [10, NAN, 99], "WVHT": [9.9, NAN, NAN], "PRES": [1001.5, NAN, 999]},
        {"WDIR": "degT", "WVHT": "m", "PRES": "hPa"},
    ),
    "NDBC before 1999": (
        "YY MM DD hh WSPD  ATMP\n97 12 31 23 03.5 999.0\n98 01 01 00 99.0  -1.5\n",
        hours(-1, 0, day="1998-01-01"),
        {"WSPD": [3.5, NAN], "ATMP": [NAN, -1.5]},
        {},
    ),
    "a row of units": (
        "time,sst,salt\nUTC,degree_C,1\n2024-05-01T00:00:00Z,20.5,35\n",
        hours(0),
        {"sst": [20.5], "salt": [35]},
        {"sst": "degree_C", "salt": "1"},
    ),
    "columns for the parts of a date": (
        "Year,Month,Day,Hour,u (m/s)\n2024,5,1,3,1\n2024,5,1,2,0\n",
        hours(2, 3),
        {"u": [0, 1]},
        {"u": "m/s"},
    ),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_its_times_values_and_units(tmp_path, name, line_end):
    text, time, columns, units = LOGS[name]
    (path := tmp_path / "log").write_text(text, "cp1252", newline=line_end)
    table = flowuq.read_readings(path)
    assert table.index.tolist() == list(time)
    np.testing.assert_equal(table.to_dict("list"), columns)
    assert table.attrs["units"] == units
    for source in path, table:
        readings = read_readings(source, list(columns), None)
        np.testing.assert_array_equal(readings.values.T, list(columns.values()))
        assert readings.units == tuple(units.get(column, "") for column in columns)


def workbook(path, **sheets):
    """The least that makes an .xlsx file. Floats in the first column are formatted as dates."""
    main, kinds = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "relationships"
    office = f"http://schemas.openxmlformats.org/officeDocument/2006/{kinds}"

    def cell(value, at):
        if isinstance(value, str):
            return f'<c r="{at}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{at}" s="{int(at[0] == "A")}"><v>{value}</v></c>'

    def links(kind, targets):
        each = (f'<Relationship Id="{k}" Type="{office}/{kind}" Target="{t}"/>' for k, t in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    with zipfile.ZipFile(path, "w") as file:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        parts = {
            "_rels/.rels": links("officeDocument", [("book", "xl/workbook.xml")]),
            "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{office}"><sheets>{listed}'
            "</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": links(
                "worksheet", [(name, f"worksheets/{name}.xml") for name in sheets]
            ),
            "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
            "</styleSheet>",
        }
        for name, rows in sheets.items():
            cells = (
                f'<row r="{n}">{"".join(cell(v, f"{c}{n}") for c, v in zip("ABC", row))}</row>'  # noqa: B905
                for n, row in enumerate(rows, 1)
            )
            parts[f"xl/worksheets/{name}.xml"] = (
                f"<worksheet><sheetData>{''.join(cells)}</sheetData></worksheet>"
            )
        for name, content in parts.items():
            file.writestr(name, content)
    return path


SHEET = [["Pier, May"], [], ["time", "a", 41002], ["", "m/s", "K"], [45413, 1.234, 2]]
SHEET += [[45413.25, "n/a", 3], ["Total", 1.234, 5]]


def test_a_workbook(tmp_path):
    table = flowuq.read_readings(workbook(tmp_path / "log.xlsx", notes=[["Read me"]], log=SHEET))
    assert table.index.tolist() == list(hours(0, 6))
    np.testing.assert_equal(table.to_dict("list"), {"a": [1.234, NAN], "41002": [2, 3]})
    assert table.attrs["units"] == {"a": "m/s", "41002": "K"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.dat", b'"TOB1","pier"\r\n\xff\x00', "Convert it to TOA5"),
        ("a.tdms", b"TDSm\x0e\x00\x00\xff", "binary TDMS"),
        ("a.txt.gz", b"\x1f\x8b\x08\x00", "Unpack it"),
        ("a.xlsx", b"time,a\n0,1\n", "not a workbook"),
    ],
)
def test_what_stays_unread_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FlowUQError, match=message):
        flowuq.read_readings(tmp_path / name)


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        at, other = (generator.randrange(len(content) + 1) for _ in range(2))
        words = [
            b"",
            b"\n",
            b'"',
            b"(",
            b"\t",
            b",",
            b"#",
            b"\0",
            b"\xff",
            b"1e999",
            b"-",
            b"9" * 20,
        ]
        new = generator.choice([*words, content[other : other + 30]])
        content[at : at + generator.choice([0, 1, 1, 4, 30, 10**6])] = new
    return content


@pytest.mark.parametrize("name", [*LOGS, "workbook"])
def test_a_damaged_file_gives_readings_or_our_own_error(tmp_path, name):
    path = tmp_path / ("log" if name in LOGS else "log.xlsx")
    content = LOGS[name][0].encode() if name in LOGS else workbook(path, log=SHEET).read_bytes()
    generator = random.Random(0)
    for _ in range(25):
        path.write_bytes(mutated(content, generator))
        try:
            table = flowuq.read_readings(path)
            read_readings(path, list(table.columns), 0.25)
        except FlowUQError:
            continue
        assert not np.isinf(table.to_numpy()).any()
