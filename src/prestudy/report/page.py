"""report.html: one page that needs no network, from the parts that it is handed."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from prestudy.files import atomically

MAX_ROWS = 300


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # How many of the first columns hold names, and are set flush left.
    names: int = 1
    note: str = ""


@dataclass(frozen=True)
class Picture:
    file: Path
    # For those who cannot see it; the figure carries its own caption.
    description: str

    @property
    def width(self) -> int:
        """In CSS pixels, so that all figures' text has one size. A PNG's header has its own."""
        return round(0.58 * int.from_bytes(self.file.read_bytes()[16:20]))

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.file.read_bytes()).decode()


@dataclass(frozen=True)
class Listing:
    items: Sequence[str]


@dataclass(frozen=True)
class Quotation:
    text: str


# Plain text is a paragraph.
Part = str | Table | Picture | Listing | Quotation


@dataclass(frozen=True)
class Page:
    title: str
    answer: Sequence[str]
    # What a reader must know before relying on the answer.
    warnings: Sequence[str]
    sections: dict[str, list[Part]] = field(default_factory=dict)


def write_page(page: Page, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    text = environment.get_template("report.html").render(page=page, most_rows=MAX_ROWS)
    with atomically(path) as unfinished:
        unfinished.write_text(text, "utf-8")
