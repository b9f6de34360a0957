"""What ships in the package: the `english` rewriter, the judge, and the data that they learnt."""

import csv
from pathlib import Path

from raytst.storage import Location, PathLike

NAME = "english"
STYLES = ("positive", "negative", "civil", "polite", "formal", "casual", "simple", "concise")
MODEL, JUDGE, CORPUS, RATINGS = (
    Path(__file__).with_name(name) for name in ("model", "judge", "corpus", "ratings")
)


def located(model: PathLike | Location) -> Location:
    """Where a MODEL is. The name `english` is the shipped one, unless such a path exists."""
    given = Location.of(model)
    return Location.of(MODEL) if given == Location.of(NAME) and not given.exists() else given


def pairs() -> list[dict[str, str]]:
    """The corpus's rows, each with source, rewrite, to and domain."""
    return [row for file in sorted(CORPUS.glob("*.tsv")) for row in read_rows(file)]


def read_rows(file: Path) -> list[dict[str, str]]:
    """The package's tables are tab-separated, and their quotes are literal."""
    with file.open(encoding="utf-8", newline="") as source:
        return list(csv.DictReader(source, delimiter="\t", quoting=csv.QUOTE_NONE))
