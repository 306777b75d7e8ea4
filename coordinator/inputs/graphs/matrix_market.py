"""Matrix Market files."""

import io

from beliefwire.coordinator.inputs.graphs.records import Malformed
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import File


def read_matrix_market(file: File, options: GraphFile) -> RawGraph:
    """Entry (i, j) is an edge i -> j, as in the collections that use this format."""
    from scipy import io as matrix_io
    from scipy import sparse

    data = b"%%" + file.text(options.encoding).lstrip().lstrip("%").encode()  # Some archives lose a % of the banner.
    try:
        rows, columns, entries, _, field, _ = matrix_io.mminfo(io.BytesIO(data))
        limits.within(rows, limits.AGENTS, "the number of agents")
        limits.within(entries, 2 * limits.LINKS, "the number of entries")
        if rows != columns or field == "complex":
            raise Malformed(f"the matrix is {field}, {rows} by {columns}, and a graph's is real and square")
        matrix = sparse.coo_array(matrix_io.mmread(io.BytesIO(data)))
    except (ValueError, OverflowError) as error:
        raise Malformed(str(error).rstrip(".")) from None
    matrix.eliminate_zeros()
    directed = bool(((matrix != 0) != (matrix.T != 0)).nnz)
    names = [str(row + 1) for row in range(rows)]
    raw = RawGraph(names, matrix.row, matrix.col, directed, {}, {"weight": matrix.data.astype(float)})
    if (matrix != matrix.T).nnz and not options.reverse:
        raw.notes.append(
            "entry (i, j) was read as an edge i -> j, so j hears i; "
            "if row i holds the weights that agent i gives, set `reverse = true`"
        )
    return raw
