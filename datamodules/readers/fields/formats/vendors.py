"""What PIV programs write round their tables. Each function rewrites the text as a plain table."""

import re
from collections.abc import Iterable

from flowuq.datamodules.readers.numerals import is_number
from flowuq.datamodules.readers.tables import plain, split_unit
from flowuq.errors import FlowUQError

_DAVIS_COLUMNS = {3: "x y value", 4: "x y u v", 5: "x y u v w", 6: "x y z u v w"}
_DAVIS_COMPONENT = re.compile(r"[uvw]|v[xyz]|velocity[uvw]")
_DANTEC_TIME = re.compile(r"(?:#\d+,|TimeStamp\s*[:=])[ \t\"]*(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)")


def cells(line: str) -> list[str]:
    found = re.split(separator(line).replace(" ", r"\s+"), line.strip())
    return [cell.strip('" ') for cell in found]


def separator(line: str) -> str:
    spaced = re.search(r"[^\s,]\s+[^\s,]", line)
    return ";" if ";" in line else "," if "," in line and not spaced else " "


def plain_table(text: str, origin: str) -> str:
    """The text with a header that names each column, on the line where the program's own was."""
    if text.startswith("#DaVis"):
        return _davis(text, origin)
    if (mark := text.find(">>*DATA*<<", 0, 8192)) >= 0:  # Dantec
        end = text.find("\n", mark)
        return "\n" * text.count("\n", 0, end) + text[end:]
    return _pivlab(text)


def time_stamp(text: str) -> float | None:
    """Dantec's, in seconds: in the header of its tables, and below its Tecplot zones."""
    if not re.search(r">>\*HEADER\*<<|DynamicStudio", head := text[:4096]):
        return None
    found = _DANTEC_TIME.search(head) or _DANTEC_TIME.search(text[-4096:])
    return float(found[1].replace(",", ".")) if found else None


def davis_vector(text: str, headings: Iterable[str]) -> tuple[str, ...]:
    """The components of the vector, if DaVis wrote the file and there is no `isValid` to go by."""
    names = {heading: plain(split_unit(heading)[0]) for heading in headings}
    there = {name for heading, name in names.items() if name != "x" or "[mm]" in heading}
    is_titled = re.match(r'#DaVis|\s*TITLE\s*=\s*"B\d{4,}', text)
    is_davis = is_titled or {"x", "velocityu", "velocityv"} <= there
    if not is_davis or "isvalid" in names.values():
        return ()
    return tuple(heading for heading, name in names.items() if _DAVIS_COMPONENT.fullmatch(name))


def _davis(text: str, origin: str) -> str:
    """The first line lists the columns in DaVis 10, and before that quantities with their units."""
    line, _, rest = text.partition("\n")
    quoted, row = re.findall(r'"([^"]*)"', line), rest[:4096].lstrip().partition("\n")[0]
    width = len(cells(row.rstrip("; \t")))
    if len(quoted) == width and any(split_unit(word)[1] for word in quoted):
        headings = quoted
    elif columns := _DAVIS_COLUMNS.get(width):
        units = quoted[1::2] or [""]
        headings = [f"{c} [{units[0] if c in 'xyz' else units[-1]}]" for c in columns.split()]
    else:
        raise FlowUQError(
            f"{origin} starts as DaVis's export does, but its rows have {width} cells, not 3 to 6. "
            "Export it again, with tabs between the numbers."
        )
    return separator(row).join(f'"{heading}"' for heading in headings) + "\n" + rest


def _pivlab(text: str) -> str:
    """PIVlab's two title lines and its header are each optional, and its names hold spaces."""
    titles = re.match(r"(PIVlab.*\nFRAME:.*\n)?", text)
    assert titles is not None
    line, _, rest = text[titles.end() :].partition("\n")
    above = "\n" * titles[0].count("\n")
    if re.match(r"x \[\w+\] y \[\w+\] u \[", line) and line.rstrip().endswith("]"):
        return above + re.sub(r"\s*([^\[\]]+\[[^\[\]]*\])", r'"\1" ', line) + "\n" + rest
    if titles[0] and is_number(cells(line)[0]):
        is_typed = (fifth := cells(line)[4:5]) and fifth[0] in ("0", "1", "2", "3")
        names = ["x", "y", "u", "v", *(["typevector"] if is_typed else [])]
        names += [f"column{number + 1}" for number in range(len(names), len(cells(line)))]
        return f"\n{separator(line).join(names)}\n{line}\n{rest}"
    return above + text[titles.end() :] if titles[0] else text
