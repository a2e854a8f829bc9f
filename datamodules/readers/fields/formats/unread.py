"""Formats that flowuq knows and does not read, each with the export that works."""

import re
from pathlib import Path

from flowuq.errors import FlowUQError

_PARAVIEW = "Open it in ParaView, and save all time steps as .pvd with File > Save Data."
_FLUENT = "In Fluent, use File > Export > Solution Data, as EnSight Case Gold or ASCII."
_UNPACK = "Unpack it, and give the path of what it holds."

_UNREAD: tuple[tuple[str, str, bytes, str], ...] = (
    # What it is, a pattern for the end of its name, one for its first bytes, and what to do.
    (
        "a binary Tecplot file",
        r"\.szplt",
        rb"#!(TDV|SZPLT)",
        "In Tecplot, use File > Write Data with the ASCII writer (.dat).",
    ),
    (
        "a Fluent case or data file",
        r"\.cas(\.gz|\.h5)?|\.dat\.h5",
        rb'\s*\((0 "|1 "|4 \()',
        _FLUENT,
    ),
    ("a Fluent profile or plot", r"\.prof", rb'\s*\((\(\S+ (point|line|mesh) |title ")', _FLUENT),
    ("a CFX results file", r"\.(res|trn)", rb"\*INFO", "Export a plane from CFD-Post as CSV."),
    (
        "a STAR-CCM+ file",
        r"\.(simh?|ccm)",
        b"",
        "Use File > Export as EnSight Gold, or a CSV table.",
    ),
    ("a CGNS file", r"\.cgns", rb".{4}ADF Database", _PARAVIEW),
    ("an Exodus file", r"\.(e|exo|ex2|exii)", b"", _PARAVIEW),
    ("a Nek5000 file", r"\.(nek5000|f\d{5})", rb"#std [48] ", f"Run visnek. {_PARAVIEW}"),
    ("a PLOT3D file", r"\.(q|p3d)", b"", _PARAVIEW),
    ("an ADIOS store", r"\.bp\d?", b"", _PARAVIEW),
    ("an MITgcm binary file", r"\.\d{10}\.(data|meta)", b"", "Save it as NetCDF with xmitgcm."),
    (
        "one file of an OpenFOAM case",
        "",
        rb"(?s)\s*(/\*.*?)?FoamFile\s*\{",
        "Give the path of the case's folder, or of what foamToVTK writes.",
    ),
    (
        "a DaVis image or set",
        r"\.(im7|imx|ims|set)",
        b"",
        "Give the folder of its vector fields (.vc7), or export them from DaVis as text.",
    ),
    (
        "an image or a film",
        r"\.(tiff?|png|jpe?g|bmp|cine|avi|mp4)",
        b"",
        "Give the vector fields that PIV software computes from it, or an array saved as .npy.",
    ),
    ("an HDF4 file", r"\.(h4|hdf4|he4)", b"\x0e\x03\x13\x01", "Convert it with h4toh5."),
    (
        "a pickle, which could run code",
        r"\.(pkl|pickle|pt|pth)",
        b"",
        "Load it in Python, and save the arrays with numpy.savez.",
    ),
    ("a workbook", r"\.(xls[xmb]?|ods)", b"", "Save the sheet as CSV."),
    ("a Parquet or Feather table", r"\.(parquet|feather)", b"", "Save it as CSV."),
    ("an archive", r"\.(zip|tar|tgz|gz|bz2|xz|7z)", b"\x1f\x8b\x08", _UNPACK),
    ("UTF-16 text", "", b"\xff\xfe.\x00|\xfe\xff\x00", "Save it as UTF-8."),
    ("a Git LFS pointer, not the data", "", b"version https://git-lfs", "Run git lfs pull."),
    ("a web page, not the data", "", rb"(?i)\s*<(!doctype )?html", "Download the file again."),
)


def refuse(path: Path, head: bytes) -> None:
    """Raise if a file's name or its first bytes are those of a format that is not read."""
    name = path.name.lower()
    for what, ending, signature, advice in _UNREAD:
        if (ending and re.search(f"(?:{ending})$", name)) or (
            signature and re.match(signature, head)
        ):
            raise FlowUQError(f"{path} is {what}. flowuq does not read that. {advice}")
    # The Climate Data Store sends several NetCDF files as one archive, whatever its name.
    if head.startswith(b"PK\x03\x04") and not name.endswith(".npz"):
        raise FlowUQError(f"{path} is a ZIP archive. {_UNPACK}")
