"""Which attributes the lines of a call have named so far, and so which they could read."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple


class Member(NamedTuple):
    """An attribute or a closure's cell that no line has named so far."""

    follow: Callable[[], None]
    owner: int | None = None  # the id of the object or class that has it
    is_callable: bool = True
    is_library: bool = True  # whether the pure packages' own code might read it
    is_part: bool = False  # whether a module's `parameters()` or `children()` might look at it
    is_enumerable: bool = True  # whether a computed name might find it


class Mention(NamedTuple):
    """How some line has used a name."""

    by_library: bool
    only_called: bool


def cell_key(name: str) -> str:
    """Tells a closure's variable from an attribute of the same name."""
    return f"<cell {name}>"


class Mentions:
    """Holds each member back until some line could read it, and then follows it."""

    def __init__(self) -> None:
        self._mentions: defaultdict[str, set[Mention]] = defaultdict(set)
        self._waiting: defaultdict[str, list[Member]] = defaultdict(list)
        self._reflected: set[int] = set()  # objects of which user code may read any attribute
        self._reflects = False  # user code may read any attribute of any object
        self._enumerates = False  # the framework lists some module's parts

    def offer(self, key: str, member: Member) -> None:
        """Follow a member if some line could read it, and else keep it for later lines."""
        is_named = any(
            (member.is_library or not by_library) and (member.is_callable or not only_called)
            for by_library, only_called in self._mentions.get(key, ())
        )
        is_reflected = member.owner in self._reflected or (self._reflects and member.is_enumerable)
        if is_named or is_reflected or (self._enumerates and member.is_part):
            member.follow()
        else:
            self._waiting[key].append(member)

    def add(self, key: str, mention: Mention) -> None:
        if mention not in self._mentions[key]:
            self._mentions[key].add(mention)
            self._offer_again([key])

    def reflect(self, is_library: bool) -> None:
        """Some line computes the names of the attributes that it reads."""
        if not (self._enumerates if is_library else self._reflects):
            self._enumerates = True
            self._reflects |= not is_library
            self._offer_again(list(self._waiting))

    def reflect_on(self, value: object) -> None:
        """Some line may read any attribute of one object."""
        if id(value) not in self._reflected:
            kinds = (*type(value).__mro__, *(value.__mro__ if isinstance(value, type) else ()))
            self._reflected |= {id(value), *map(id, kinds)}
            self._offer_again(list(self._waiting))

    def is_named_by_user(self, attribute: str) -> bool:
        """Whether a line outside the pure packages names this attribute."""
        return any(not mention.by_library for mention in self._mentions.get(attribute, ()))

    def drop_waiting(self) -> None:
        self._waiting.clear()

    def _offer_again(self, keys: list[str]) -> None:
        for key in keys:
            for member in self._waiting.pop(key, ()):
                self.offer(key, member)
