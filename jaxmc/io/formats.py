from jaxmc.io.edge_lists import read_edge_list
from jaxmc.io.files import as_text
from jaxmc.io.matrices import read_matrix
from jaxmc.io.records import Edges, Matrix
from jaxmc.io.tables import read_table


def read_records(data: bytes, name: str, format: str | None, as_matrix: bool) -> list[Edges | Matrix]:
    table = read_table(as_text(data))
    return [read_matrix(table) if as_matrix else read_edge_list(table, format == "edgelist")]
