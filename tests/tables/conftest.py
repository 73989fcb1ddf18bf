import io
from typing import NamedTuple

import polars as pl
import pytest
import xlsxwriter

from separatrix.cli import main


class Printed(NamedTuple):
    out: str
    err: str

    @property
    def frame(self):
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command in this process. An argument in bytes becomes a file of that content."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        for argument in arguments:
            if isinstance(argument, bytes):
                (tmp_path / "data").write_bytes(argument)
        capsys.readouterr()
        ended = main(["data" if isinstance(argument, bytes) else str(argument) for argument in arguments])
        printed = Printed(*capsys.readouterr())
        assert ended == status, printed.err
        return printed

    return command


@pytest.fixture
def workbook():
    """The bytes of a workbook, from each sheet's rows. Text that starts with # becomes an error cell."""

    def workbook(**sheets):
        saved = io.BytesIO()
        with xlsxwriter.Workbook(saved, {"default_date_format": "dd/mm/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    for column, cell in enumerate(row):
                        if isinstance(cell, str) and cell.startswith("#"):
                            sheet.write_formula(number, column, "=1/0", None, cell)
                        else:
                            sheet.write(number, column, cell)
        return saved.getvalue()

    return workbook
