"""Markdown output."""

from collections.abc import Iterable, Sequence

FAILED = "failed"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Short rows end in empty cells."""

    def print_row(cells: Sequence[str]) -> None:
        padded = [*cells, *[""] * (len(header) - len(cells))]
        print("|", " | ".join(padded), "|", flush=True)

    print(f"\n## {title}\n")
    print_row(header)
    print_row(["---", *["---:"] * (len(header) - 1)])
    for row in rows:
        print_row(row)


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"
