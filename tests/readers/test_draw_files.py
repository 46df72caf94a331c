import gzip
import os

import pytest

from apportion import InputError, read_draws
from apportion.readers.fields import MOST_COLUMNS
from apportion.readers.source import MOST_BYTES

TABLE = "a,b\n1.5,2\n2.5,7\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([""], "fit-1.csv is empty"),
        ([gzip.compress(TABLE.encode())], "end its name in .gz"),
        ([TABLE.encode("utf-16-le")], "save it as CSV in UTF-8"),
        (["1," * MOST_COLUMNS], "more than 200,000 columns on line 1"),
        ([TABLE, TABLE], "fit-2.csv is a copy of .*fit-1.csv"),
        ([TABLE, "a\n3.5\n"], "fit-1.csv has `b`, which .*fit-2.csv lacks"),
        (["a\n3.5\n", TABLE], "fit-2.csv has `b`, which .*fit-1.csv lacks"),
        ([], "No file"),
    ],
    ids=range(8),
)
def test_bad_files(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(*contents)


def test_bad_paths(tmp_path):
    path = tmp_path / "fit.csv"
    path.write_text(TABLE)
    for arguments, message in [
        ([tmp_path / "other.csv"], "no file .*other.csv"),
        ([tmp_path], "is a folder"),
        ([path, str(path)], "given twice"),
        ([{"a": [1]}], "not a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            read_draws(*arguments)


def test_an_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "fit.csv"
    path.touch()
    os.truncate(path, MOST_BYTES + 1)
    with pytest.raises(InputError, match="limit for one file is 20 GB"):
        read_draws(path)
    path.unlink()


def test_a_list_of_files_need_share_only_the_selected_columns(tmp_path):
    (tmp_path / "1.csv").write_text(TABLE)
    (tmp_path / "2.csv").write_text("a\n3.5\n")
    assert read_draws(sorted(tmp_path.glob("*.csv")), select="a").values.tolist() == [[1.5], [2.5], [3.5]]
