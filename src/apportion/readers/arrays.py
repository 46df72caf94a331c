"""NumPy's .npy and .npz files. Arrays of Python objects are refused, because loading them would run code."""

from math import prod
from zipfile import ZipFile

import numpy as np

from apportion.draws.convert import as_table
from apportion.draws.table import ChooseColumns, Table, require_room
from apportion.readers.binary import decoding
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    if not source.start.startswith(b"PK\x03\x04"):
        return source.start.startswith(b"\x93NUMPY")
    with decoding(source, "an .npz archive or a workbook"), ZipFile(source.path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def read(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "NumPy data"):
        if source.start.startswith(b"\x93NUMPY"):
            array = np.load(source.path, mmap_mode="r", allow_pickle=False)
            require_room(str(source), prod(array.shape[:-1]), prod(array.shape[-1:]))
            return as_table(np.array(array), str(source), choose)
        with source.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            require_room(str(source), sum(member.file_size for member in archive.zip.infolist()) // 8, 1)
            if source.part is not None or archive.files == ["arr_0"]:
                return as_table(archive[source.chosen(archive.files, "array")], str(source), choose)
            return as_table(dict(archive), str(source), choose)
