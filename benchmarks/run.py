"""Run the benchmarks: python benchmarks/run.py [TOPIC ...]. No topic runs them all."""

import sys
from importlib import import_module

from harness import HERE


def main(wanted: list[str]) -> int:
    topics = sorted(path.stem for path in HERE.glob("*.py") if "\ndef figures(" in path.read_text())
    if set(wanted) - set(topics):
        sys.exit(f"The topics are: {', '.join(topics)}")
    short = 0
    for topic in wanted or topics:
        print(f"\n{topic}", flush=True)
        for figure in import_module(topic).figures():
            print(figure, flush=True)
            short += not figure.holds
    print(f"\n{short} short of their targets" if short else "\nEvery target holds")
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
