"""The sheets of an xlsx workbook, through calamine."""

import datetime
import re
import zipfile
from io import BytesIO
from xml.parsers import expat

from .files import Text, as_utf8, check_document_size, check_size, one_line, text_of_rows
from .numbers import Decimal, write_number

MAX_CELLS = 10_000_000  # from A1 to the last used cell, in all sheets: empty ones take memory too
CELL_NAME = re.compile(r"([A-Za-z]*)(\d*)")


def read_workbook(archive: zipfile.ZipFile, decimal: Decimal | None) -> list[Text]:
    """A text for each sheet that has cells. Its lines are the sheet's rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(_checked_copy(archive))
        sheets = []
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            unit = "row" if len(workbook.sheet_names) == 1 else f"sheet {name!r}, row"
            if rows and len(rows[0]) == 1:
                # A CSV file that was opened with another separator has its lines in column A.
                lines = "".join(f"{row[0]}\n" for row in rows)
                sheets.append(Text(lines.encode(), unit))
            elif rows:
                cells = ([_cell(value, decimal) for value in row] for row in rows)
                sheets.append(text_of_rows(cells, unit))
    except (CalamineError, expat.ExpatError, LookupError) as error:
        raise ValueError(f"the workbook is damaged ({error}); save it again") from None
    return sheets or [Text(b"")]


def _cell(value: object, decimal: Decimal | None) -> str:
    if isinstance(value, float):
        return write_number(value, decimal)
    if isinstance(value, datetime.datetime):
        # Times are stored as fractions of a day, and a formula's sums leave them just off.
        nearest = (value + datetime.timedelta(milliseconds=500)).replace(microsecond=0)
        return str(nearest if abs(nearest - value) <= datetime.timedelta(milliseconds=5) else value)
    return one_line(str(value))


def _checked_copy(archive: zipfile.ZipFile) -> BytesIO:
    """The workbook's XML parts, unpacked and measured, since calamine has no limits of its own."""
    parts = {item.filename: item for item in archive.infolist()}
    names = [name for name in parts if name.lower().endswith((".xml", ".rels"))]
    # zipfile unpacks no more than the stated size.
    check_document_size(sum(parts[name].file_size for name in names))
    extent = _Extent()
    copy = BytesIO()
    with zipfile.ZipFile(copy, "w") as unpacked:
        for name in sorted(names, key=lambda name: "sharedstrings" not in name.lower()):
            with archive.open(parts[name]) as stream:
                xml = stream.read(parts[name].file_size)
            if xml.startswith((b"\xff\xfe", b"\xfe\xff")):  # allowed, but not by calamine
                xml = re.sub(rb"^<\?xml.*?\?>", b"", as_utf8(xml))
            extent.measure(xml)
            unpacked.writestr(name, xml)
    copy.seek(0)
    return copy


class _Extent:
    """Refuses a small file that would fill memory: a far cell, or a long text shared by many."""

    def __init__(self) -> None:
        self.string_lengths: list[int] = []
        self.text_length = 0
        self.earlier_cells = 0

    def measure(self, xml: bytes) -> None:
        self.row = 0
        self.column = 0
        self.rows = 0
        self.columns = 0
        self.in_string = False
        self.in_shared_cell = False
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = self._doctype
        parser.Parse(xml, True)
        self.earlier_cells += self.rows * self.columns

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self.column += 1
            self._move_to(attributes.get("r", ""))
            self.in_shared_cell = attributes.get("t") == "s"
        elif tag == "row":
            self.row += 1
            self.column = 0
            self._move_to(attributes.get("r", ""))
        elif tag in ("v", "is") and (self.row > self.rows or self.column > self.columns):
            self.rows = max(self.rows, self.row)
            self.columns = max(self.columns, self.column)
            check_size(rows=self.rows)
            self._check_cells(self.earlier_cells + self.rows * self.columns)
        elif tag == "si":
            self.in_string = True
            self.string_lengths.append(0)
            self._check_cells(len(self.string_lengths))
        elif tag == "sst":
            self._check_cells(int(attributes.get("uniqueCount", 0)))

    def _move_to(self, name: str) -> None:
        if not (parts := CELL_NAME.fullmatch(name)):
            raise expat.ExpatError(f"{name[:20]!r} names no cell")
        letters, digits = parts.groups()
        if digits:
            self.row = int(digits)
        if letters:
            self.column = 0
            for letter in letters[:8].upper():
                self.column = self.column * 26 + ord(letter) - ord("A") + 1

    def _text(self, text: str) -> None:
        if self.in_string:
            self.string_lengths[-1] += len(text)
        elif self.in_shared_cell and text.strip().isdecimal():
            number = int(text)
            self.text_length += sum(self.string_lengths[number : number + 1])
            check_document_size(self.text_length)

    @staticmethod
    def _doctype(*_: object) -> None:
        raise expat.ExpatError("it declares a document type")

    @staticmethod
    def _check_cells(cells: int) -> None:
        if cells > MAX_CELLS:
            raise ValueError(
                f"the workbook's cells exceed the limit of {MAX_CELLS:,}, counted from A1 to the "
                "last used one; delete stray cells, or save the sheet as CSV"
            )
