"""Write small .ods and .xlsb workbooks, which no library among our dependencies does."""

import io
import struct
import zipfile
from datetime import datetime
from xml.sax.saxutils import escape

_ODS_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
_ODS_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)


def ods_cell(value, attributes=""):
    """Return the XML of a cell, typed as LibreOffice types it."""
    if value is None:
        return f"<table:table-cell {attributes}/>"
    if isinstance(value, bool):
        typed = f'office:value-type="boolean" office:boolean-value="{str(value).lower()}"'
    elif isinstance(value, int | float):
        typed = f'office:value-type="float" office:value="{value}"'
    elif isinstance(value, datetime):
        typed = f'office:value-type="date" office:date-value="{value:%Y-%m-%dT%H:%M:%S}"'
    else:
        typed = 'office:value-type="string"'
    return f"<table:table-cell {typed} {attributes}><text:p>{escape(str(value))}</text:p></table:table-cell>"


def ods_row(cells_xml, repeats=1):
    """Return the XML of a row. Blank cells pad it, as in LibreOffice's files."""
    padding = ods_cell(None, 'table:number-columns-repeated="1000"')
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells_xml}{padding}</table:table-row>'


def ods_workbook(rows, more_xml=""):
    """Return a workbook of one sheet: the rows of values, then `more_xml`, then a million blank rows."""
    body = "".join(ods_row("".join(map(ods_cell, row))) for row in rows) + more_xml + ods_row("", 1_000_000)
    content = (
        f'<?xml version="1.0" encoding="UTF-8"?><office:document-content {_ODS_NAMESPACES}><office:body>'
        f'<office:spreadsheet><table:table table:name="Data">{body}</table:table></office:spreadsheet>'
        "</office:body></office:document-content>"
    )
    manifest = '<manifest:manifest xmlns:manifest="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0"/>'
    return _zipped({"mimetype": _ODS_TYPE, "META-INF/manifest.xml": manifest, "content.xml": content})


def xlsb_workbook(text_by_place):
    """Return a workbook of one sheet, from the text of each (row, column). The numbers are those of [MS-XLSB]."""
    cells = b""
    for (row, column), text in sorted(text_by_place.items()):
        cells += _record(0, struct.pack("<I", row) + bytes(13))  # BrtRowHdr
        cells += _record(6, struct.pack("<II", column, 0) + _wide_text(text))  # BrtCellSt
    sheet = _record(129) + _record(148, bytes(16)) + _record(145) + cells + _record(146) + _record(130)
    sheet_entry = _record(156, struct.pack("<II", 0, 1) + _wide_text("rId1") + _wide_text("Data"))  # BrtBundleSh
    workbook = _record(131) + _record(143) + sheet_entry + _record(144) + _record(157) + _record(132)
    schemas = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relationship = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    return _zipped(
        {
            "_rels/.rels": relationship.format(f"{schemas}/officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": workbook,
            "xl/_rels/workbook.bin.rels": relationship.format(f"{schemas}/worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet,
        }
    )


def _record(record_type, data=b""):
    return _varint(record_type) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _wide_text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _zipped(content_by_name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in content_by_name.items():
            archive.writestr(name, content)
    return data.getvalue()
