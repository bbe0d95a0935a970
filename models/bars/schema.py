"""How the columns of a kind of table are found: by their names, or by what their cells hold."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

Columns = str | Mapping[str, str] | Sequence[str]

# A pair is quoted in the later of its two. CryptoCompare calls them "from" and "to".
QUOTE_CURRENCIES = ("bnb", "eth", "btc", "eur", "gbp", "usdc", "busd", "usdt", "usd", "jpy", "to")
EXTRA = "+"  # before the title of an extra column, so that it clashes with none of our names
QUALIFIER = re.compile(r"[\d(\[]")


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table."""

    # Our name: the vendors' names without spaces, best first.
    # "time#2" is the second column called "time".
    names: Mapping[str, str]
    required: tuple[str, ...]  # if none, any one of the prices will do
    prices: tuple[str, ...]
    times: tuple[str, ...]
    words: tuple[str, ...] = ()
    # A pattern over the kinds of a row's cells (see `kind_of`): the columns of such a row,
    # with "-" for one to ignore.
    layouts: Mapping[str, str] = field(default_factory=dict)
    end: str = ""  # a pattern for the heading of a further table in the same file
    # The user's word: the header's cell for some of our names, or our names for all columns.
    chosen: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    extra: bool = False  # whether to read the header's other columns too

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        return {
            ours: [
                form + ("#2" if "#2" in name else "")
                for name in theirs.split()
                for form in (spelling(name), _without_accented(name))
                if form
            ]
            for ours, theirs in self.names.items()
        }

    def with_columns(self, columns: Columns | None) -> "Schema":
        """From "time=Dag,close=Slut" or "time,open,-,close", or the same as a dict or a list."""
        if columns is None:
            return self
        if isinstance(columns, str):
            parts = columns.split(",")
            pairs = [part.partition("=")[::2] for part in parts]
            if "=" in columns and not all("=" in part for part in parts):
                raise ValueError(f"--columns {columns!r} mixes names and NAME=HEADER; use one way")
            # Either side may be ours.
            pairs = [pair if self._is_ours(pair[0]) else pair[::-1] for pair in pairs]
            columns = dict(pairs) if "=" in columns else parts
        names = [str(name).strip().lower() or "-" for name in columns]
        for name in names:
            if name != "-" and name not in self.names:
                raise ValueError(f"--columns knows no {name!r}; use {', '.join(self.names)} or -")
            if name != "-" and names.count(name) > 1:
                raise ValueError(f"--columns names {name} twice")
        if isinstance(columns, Mapping):
            return replace(self, chosen=dict(zip(names, columns.values(), strict=True)))
        if missing := self.missing(dict.fromkeys(names, 0)):
            raise ValueError(f"--columns lists no {' or '.join(missing)}; name every column")
        return replace(self, order=tuple(names))

    def _is_ours(self, name: str) -> bool:
        return name.strip().lower() in self.names

    def match(self, header: Sequence[object]) -> dict[str, int]:
        """The position of each column that the header names."""
        if self.order:
            return _positions(self.order[: len(header)])
        positions: dict[str, int] = {}
        # Plain names go first, so that "close" wins over "close_1" or "Close (adjusted)".
        cells = sorted(enumerate(header), key=lambda item: bool(QUALIFIER.search(str(item[1]))))
        for position, cell in cells:
            name = spelling(cell)
            positions.setdefault(f"{name}#2" if name in positions else name, position)
            positions.setdefault(_without_accented(cell), position)
        found = {}
        for ours, theirs in self.spellings.items():
            if name := next((name for name in theirs if name in positions), ""):
                found[ours] = positions[name]
        if "t" in positions and "o" in positions and "open" in found and "date" not in found:
            found.setdefault("time", positions["t"])  # only among other initials
        # Of "Volume BTC" and "Volume USD", the one that is not in the quote's currency.
        by_coin = [name for name in positions if name.startswith("volume")]
        if by_coin and "volume" in self.names:
            found.setdefault("volume", positions[min(by_coin, key=_likeness_to_a_quote)])
        if self.chosen:
            return self._with_chosen(found, header)
        if all(f"{name}#2" in positions for name in ("open", "high", "low", "close")):
            raise ValueError(
                "the price columns repeat, as for several instruments; keep one instrument"
            )
        return found

    def _with_chosen(self, found: dict[str, int], header: Sequence[object]) -> dict[str, int]:
        cells = [str(cell).strip().casefold() for cell in header]
        wanted = {ours: str(cell).strip().casefold() for ours, cell in self.chosen.items()}
        chosen = {ours: cells.index(cell) for ours, cell in wanted.items() if cell in cells}
        others = {
            ours: position
            for ours, position in found.items()
            if ours not in wanted and position not in chosen.values()
        }
        return others | chosen

    def extra_columns(self, header: Sequence[object], found: Mapping[str, int]) -> dict[str, int]:
        """The position of each other column that has a title of its own, if they are wanted."""
        titles = [str(cell).strip() for cell in header] if self.extra else []
        return {
            EXTRA + title: position
            for position, title in enumerate(titles)
            if position not in found.values()
            and title not in ("", *self.names)
            and titles.count(title) == 1
        }

    def match_layout(self, row: Sequence[str]) -> dict[str, int]:
        """The position of each column in a file without a header, if the layout is a known one."""
        kinds = "".join(map(kind_of, row))
        if self.order:
            found = _positions(self.order)
            if len(row) <= max(found.values()):
                return {}
            return found if all(kinds[found[name]] in "ne" for name in self.prices) else {}
        layout = next(
            (names for pattern, names in self.layouts.items() if re.match(pattern, kinds)), ""
        )
        return {} if self.chosen else _positions(layout.split()[: len(row)])

    def missing(self, found: Mapping[str, int]) -> list[str]:
        if not self.required and not any(name in found for name in self.prices):
            return list(self.prices)
        return [name for name in dict.fromkeys((*self.required, *self.chosen)) if name not in found]

    def complaint(self, found: Mapping[str, int]) -> str:
        """What is missing, and the remedy."""
        missing = self.missing(found)
        if unmet := [name for name in missing if name in self.chosen]:
            return f"no column called {self.chosen[unmet[0]].strip()!r}; correct --columns"
        # Only bars have a layout, and the option.
        option = f", or pass --columns {missing[0]}=NAME" if self.layouts else ""
        return f"no column for {' or '.join(missing)}; add or rename it{option}"

    def holds_numbers(self, name: str) -> bool:
        return name not in self.times and name not in self.words


def _likeness_to_a_quote(volume: str) -> int:
    currency = volume.removeprefix("volume")
    return QUOTE_CURRENCIES.index(currency) if currency in QUOTE_CURRENCIES else -1


def _positions(names: Sequence[str]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names) if name != "-"}


def spelling(name: object) -> str:
    """A column's name in small letters alone: `<TICKVOL>` is tickvol, `Time (UTC)` is time."""
    # Accents come apart from their letters, and go with the punctuation.
    letters = unicodedata.normalize("NFKD", str(name)[:200].casefold().replace("ı", "i"))
    return re.sub(r"\(.*\)|\[.*\]|[\W\d_]", "", letters)


def _without_accented(name: object) -> str:
    """Eröffnung is er?ffnung: a header is too short to show which code page its accents are in."""
    text = str(name)[:200]
    if text.isascii() or not re.search("[A-Za-z]", text):
        return ""
    return re.sub(r"[^a-z?]", "", text.encode("ascii", "replace").decode().lower())


KINDS = {
    "e": re.compile(r"\d{8,}(\.0*)?"),  # an epoch, or a date without separators
    "c": re.compile(r"\d\d?:\d\d[\d:.]*( ?[AP]M)?"),  # a clock time
    "d": re.compile(
        r"\d+([-./]\d\d?[-./]\d+|[- ][A-Za-z]{3}[- ]\d+).*|[A-Za-z]{3} \d\d?, \d+.*|\d{8}[ T]\d.*"
    ),  # a date
    "n": re.compile(r"[-+−$]*[\d.,][\d.,'\s]*([eE][-+]?\d+)?"),  # a number
    "_": re.compile(""),
}


def kind_of(cell: str) -> str:
    """One letter for what a cell looks like; "w" is a word."""
    cell = cell.strip()[:200]
    return next((kind for kind, pattern in KINDS.items() if pattern.fullmatch(cell)), "w")
