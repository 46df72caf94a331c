"""Parquet files, of which only the chosen columns are read."""

from apportion.draws.convert import as_table
from apportion.draws.long_form import long_columns
from apportion.draws.table import ChooseColumns, Table, require_room
from apportion.readers.binary import decoding
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    return source.start.startswith(b"PAR1\x15")  # The fifth byte tells it from a first column named PAR1.


def read(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "Parquet", "parquet"):
        from pyarrow.parquet import ParquetFile

        with ParquetFile(source.path) as file:
            names = file.schema_arrow.names
            roles = None if long_columns(names) else choose(names, str(source))
            wanted = [*roles.numbers, *roles.labels] if roles else names
            require_room(str(source), file.metadata.num_rows, len(wanted))
            frame = file.read(wanted).to_pandas(ignore_metadata=True)
    if roles is None:
        return as_table(frame, str(source), choose)
    return Table(str(source), frame, roles, lambda row: f"row {row} of {source}")
