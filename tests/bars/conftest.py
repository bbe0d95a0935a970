import io

import pytest
import xlsxwriter


@pytest.fixture
def write(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def save(contents, name="bars.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode(encoding))
        return path

    return save


@pytest.fixture
def workbook():
    """The bytes of an xlsx file with a sheet for each list of rows."""

    def make(*sheets):
        contents = io.BytesIO()
        options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}
        with xlsxwriter.Workbook(contents, options) as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return contents.getvalue()

    return make
