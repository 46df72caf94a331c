import pytest

from apportion import read_draws


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Write each text to a file of its own, and read them together."""
    folder = tmp_path_factory.mktemp("draws")

    def write_and_read(*texts, **options):
        paths = [folder / f"fit-{number}.csv" for number in range(1, len(texts) + 1)]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_draws(*paths, **options)

    return write_and_read


@pytest.fixture
def write(tmp_path):
    """Write texts by their file names, and give the first one's path."""

    def write_files(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return tmp_path / next(iter(texts))

    return write_files
