"""Read a table that a test has made, without a workspace."""

from simgate.fleet.layout import header_recogniser
from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.folder import FolderSource
from simgate.fleet.tables.formats import open_table


def read_contents(path, data):
    """Save the bytes, and return what ingest reads in them."""
    path.write_bytes(data)
    with read_file(path, path.name, FolderSource(path), NO_MAPPING, FleetPlugins()) as contents:
        return contents


def read_cells(path, data):
    """Save the bytes of a single table, and return its headers and its rows. A row starts with its number and flaw."""
    path.write_bytes(data)
    with open_table(path, header_recogniser(NO_MAPPING)) as (sheet,):
        return sheet.headers, [row for batch in sheet.batches() for row in batch.rows()]
