import gzip

import pytest

from raytst import UserError
from raytst.files.outputs import Rows, write_output
from raytst.files.replacing import checked_output
from raytst.storage import Location


@pytest.mark.parametrize(
    ("name", "cure"), [("o.xls", "xlsx"), ("O.XLSX.GZ", "xlsx"), ("o.parquet.gz", "parquet")]
)
def test_a_format_that_is_not_written_is_refused(tmp_path, name, cure):
    with pytest.raises(UserError, match=rf"Use \.{cure}"), checked_output(tmp_path / name, False):
        pass


def test_an_ending_in_capitals_is_gzipped(tmp_path):
    write_output(Rows([["a", "b"]], ["x", "y"]), Location.of(tmp_path / "O.CSV.GZ"))
    assert gzip.decompress((tmp_path / "O.CSV.GZ").read_bytes()) == b"x,y\r\na,b\r\n"
