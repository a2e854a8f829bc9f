import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowuq.datamodules.readers.airfoils.coordinates import (
    load_airfoil,
    parse_coordinates,
    read_coordinates,
)
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.outline import proportions, repanel

SHAPE = naca_coordinates("2412", 41).round(6)
UPPER, LOWER = SHAPE[20::-1], SHAPE[20:]


def rows(points, form="{} {}"):
    return "".join(form.format(x, y) + "\n" for x, y in np.asarray(points).tolist())


def changed(index, point):
    return rows([*SHAPE[:index], point, *SHAPE[index + 1 :]])


FORMS = {
    "selig": "NACA 2412\n" + rows(SHAPE),
    "name of digits": "2412\n" + rows(SHAPE),
    "name of two numbers": "24 12\n" + rows(SHAPE),
    "clockwise": rows(SHAPE[::-1]),
    "lednicer": f"wing\n21. 21.\n\n{rows(UPPER)}\n{rows(LOWER)}",
    "lednicer in percent": f"wing\n21 21\n{rows(100 * UPPER)}\n{rows(100 * LOWER)}",
    "labelled surfaces, tail first": f"Lower\n{rows(LOWER[::-1])}Upper\n{rows(UPPER[::-1])}",
    "from the nose": rows(UPPER) + rows(LOWER[::-1]),
    "closed polygon": rows([*SHAPE, SHAPE[0]]),
    "millimetres": rows(250 * SHAPE),
    "csv": "x,y\n" + rows(SHAPE, "{},{}"),
    "decimal commas": rows(SHAPE, "{:f};{:f}").replace(".", ","),
    "fortran": rows(SHAPE, "{:.6E}\t{:.6E}").replace("E", "D"),
    "cad curve": rows(SHAPE, "{} 0 {}"),
    "bounding box and footnote": "wing\n-2 3 -2 3\n" + rows(SHAPE) + "\nfrom report 12\n1998 2\n",
    "repeated points": rows(SHAPE.repeat(2, axis=0)),
}
FAULTS = {
    "no coordinates": "a letter\n",
    "has 3 points": rows(SHAPE[:3]),
    "one surface only": rows(UPPER),
    "lower surface ends at x = 0.79": rows(SHAPE[:-6]),
    "line 11": rows(SHAPE[:10]) + "0.5 O.07\n" + rows(SHAPE[11:]),
    "nan": changed(9, (0.5, np.nan)),
    "spike on its upper": changed(10, SHAPE[10] + (0, 0.07)),
    "doubles back": changed(10, (0.05, 0.07)),
    "cross": rows([*SHAPE[:32], *(SHAPE[32:] + np.array([0, 0.03]))]),
    "faces backwards": rows(np.array([1, 0]) + np.vstack([UPPER, LOWER[::-1]]) * (-1, 1)),
    "x, along the chord, first": rows(SHAPE[:, ::-1]),
    "4 columns": rows(SHAPE, "{0} {1} {0} {1}"),
    "several elements": rows(SHAPE) + "999.0 999.0\n" + rows(SHAPE / 3 + 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_outline(form, tmp_path):
    path = tmp_path / "é, [1].dat"
    path.write_text(FORMS[form], encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(read_coordinates(path), SHAPE, atol=1e-4)


@pytest.mark.parametrize("fault", FAULTS)
def test_damage_is_named(fault):
    with pytest.raises(FlowUQError, match=f"wing.dat.*{fault}"):
        parse_coordinates(FAULTS[fault], "wing.dat")


def test_a_missing_last_point_is_put_back():
    np.testing.assert_allclose(load_airfoil(SHAPE[:-1]), SHAPE, atol=2e-4)


def test_missing_and_huge_files_are_refused(tmp_path):
    with pytest.raises(FlowUQError, match="not a file"):
        load_airfoil("NACA64A010")
    (tmp_path / "big.dat").write_bytes(b"0 0\n" * 2**20)
    with pytest.raises(FlowUQError, match="bytes"):
        load_airfoil(tmp_path / "big.dat")


def test_real_files_give_their_shape_or_their_fault(reference_data):
    folder = reference_data / "airfoils"
    refused = {"mh112.dat": "cut short", "tmr_nakayama_A.dat": "6 columns"}
    known = {"clarky": 0.117, "naca0012": 0.12, "naca23021": 0.21, "arad20": 0.2, "0714": 0.14}
    for name in pd.read_csv(folder / "QUIRKS.csv")["file"]:
        if name in refused:
            with pytest.raises(FlowUQError, match=refused[name]):
                read_coordinates(folder / name)
            continue
        outline = read_coordinates(folder / name)
        assert outline[[0, -1], 0] == pytest.approx(1, abs=1e-3), name
        thickness = proportions(repanel(outline, 200)[None])["thickness"][0]
        expected = [value for key, value in known.items() if key in name]
        assert thickness == pytest.approx(expected[0], abs=2e-3) if expected else thickness > 0.02
    selig, lednicer = (read_coordinates(folder / f"{each}clarky.dat") for each in ("", "pepjo_"))
    np.testing.assert_array_equal(selig, lednicer)


@given(
    name=st.from_regex(r"(00|[1-6][2-6]|2[1-5]0)(0[6-9]|1[0-9]|2[0-4])", fullmatch=True),
    half=st.integers(12, 120),
    chord=st.floats(1e-3, 1e4),
    lednicer=st.booleans(),
    separator=st.sampled_from([" ", "\t", ",", "; ", "   "]),
)
def test_any_naca_section_survives_a_file(name, half, chord, lednicer, separator):
    shape, form = naca_coordinates(name, 2 * half + 1), "{}" + separator + "{}"
    text = rows(chord * shape, form)
    if lednicer:
        surfaces = rows(chord * shape[half::-1], form) + rows(chord * shape[half:], form)
        text = form.format(half + 1, half + 1) + "\n" + surfaces
    np.testing.assert_allclose(parse_coordinates(text, name), shape, atol=1e-3)


JUNK = st.text(max_size=12) | st.builds("{} {}".format, *[st.floats() | st.floats(-1, 2)] * 2)


@settings(max_examples=200)
@given(
    form=st.sampled_from(list(FORMS)),
    edits=st.lists(st.tuples(st.integers(0, 45), st.integers(0, 40), st.lists(JUNK, max_size=3))),
)
def test_any_damage_gives_an_outline_or_our_error(form, edits):
    lines = FORMS[form].splitlines()
    for start, length, junk in edits:
        lines[start : start + length**3 // 1600] = junk
    with contextlib.suppress(FlowUQError), np.errstate(all="raise", under="ignore"):
        assert np.abs(repanel(parse_coordinates("\n".join(lines), "wing"), 200)).max() < 2
