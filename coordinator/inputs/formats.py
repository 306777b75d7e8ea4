"""Formats that are known but not read. Each is refused by name, so that none is taken for a table."""

import re

from beliefwire.coordinator.scenario.text import File
from beliefwire.protocol.errors import InputError

# Each has its usual extensions, and a pattern for its first line past any comments.
_FOREIGN = {
    "a Graphviz DOT file": (".dot .gv", r'(strict\s+)?(di)?graph(\s+(\w+|"[^"]*"))?\s*\{'),
    "a UCINET DL file": (".dl", r"dl(\s*\n|[\s,]+n[rcm]?\s*=)"),
    "a DIMACS file": (".dimacs", r"(c(\s.*)?\n)*p +(edges?|col|sp|max|min|asn|tw) +\d+ +\d+"),
    "a METIS file": (".metis", ""),
    "a GUESS GDF file": (".gdf", "nodedef>"),
    "a NetDraw VNA file": (".vna", r"\*(node|tie) data"),
    "a Tulip file": (".tlp", r"\(tlp"),
    "a LEDA file": (".gw .lgr", r"leda\.graph"),
    "an LGL file": (".lgl", ""),
    "a Trivial Graph Format file": (".tgf", ""),
    "a Cytoscape SIF file": (".sif", ""),
    "a graph6 or sparse6 file": (".g6 .s6", ">>(graph|sparse)6<<"),
    "graph-tool's binary format": (".gt", ""),
    "a numpy file": (".npy .npz", ""),
    "a MATLAB file": (".mat", r"matlab \d"),
    "an HDF5 or NetCDF file": (".h5 .hdf5 .nc", ""),
    "an R data file": (".rds .rda .rdata", ""),
    "an SPSS, Stata or SAS file": (".sav .dta .sas7bdat", ""),
    "an Arrow file": (".feather .arrow", ""),
    "an SQLite database": (".sqlite", "sqlite format"),
    "a pickle": (".pkl .pickle .gpickle", ""),
    "an archive of another kind than zip": (".tar .tgz .7z .rar", ""),
    "a web page or XML": (".html .xgmml", r"<(\?xml|!doctype|html)"),
    "JSON": (".json .geojson", r'\[\s*[\[{]|\{\s*\n|\{".*\}\s*(\{|$)'),
}


def first_lines(file: File) -> str:
    """The start of a file past any comments, in lower case. The marks of all formats are ASCII, in any encoding."""
    start = file.data[: 1 << 16].replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n").lower()
    return re.sub(r"(?m)^[ \t]*(#|%(?!%?matrixmarket)|//).*", "", start).lstrip()


def refuse_foreign(file: File) -> None:
    start = first_lines(file)
    for name, (suffixes, pattern) in _FOREIGN.items():
        # Plain matrices are also saved as .mat.
        by_name = file.suffix in suffixes.split() and (file.suffix != ".mat" or b"\0" in file.data[:1024])
        if by_name or (pattern and re.match(pattern, start)):
            raise InputError(
                f"{file.origin} is {name}, which cannot be read here. Save a table as CSV, Parquet or JSON lines "
                "(.jsonl), and a graph as GraphML or a list of edges."
            )
