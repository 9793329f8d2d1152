"""Write api.md from the public names' signatures and docstrings: python docs/reference.py."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torchtopic as tt

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Written from the docstrings by `python docs/reference.py`. A model also has the members of
[TopicModel](#topicmodel).
"""


def reference() -> str:
    public = {name: getattr(tt, name) for name in tt.__all__ if name != "datasets"}
    public |= {f"datasets.{name}": getattr(tt.datasets, name) for name in tt.datasets.__all__}
    names = sorted(public, key=str.lower)
    index = ", ".join(f"[{name}](#{name.lower().replace('.', '')})" for name in names)
    parts = [INTRODUCTION, textwrap.fill(index, 100, break_long_words=False) + "\n"]
    for name in names:
        parts += [f"## {name}\n", _entry(name, public[name]), *_members(name, public[name])]
    return "\n".join(parts)


def _members(name: str, kind: Any) -> Iterator[str]:
    for member in dir(kind) if inspect.isclass(kind) else ():
        owner = next((own for own in kind.__mro__ if member in vars(own)), object)
        if member[0] == "_" or not owner.__module__.startswith("torchtopic"):
            continue
        value = getattr(kind, member)
        if not (inspect.isroutine(value) or isinstance(value, property)) or not _doc(value):
            continue
        entry, usual = _entry(member, value), vars(tt.TopicModel).get(member)
        if kind is tt.TopicModel or usual is None or entry != _entry(member, usual):
            yield f"### {name}.{member}\n\n{entry}"


def _entry(name: str, value: Any) -> str:
    """The call, the prose, and NumPy-style sections as preformatted text."""
    prose, *sections = re.split(r"\n\n(?=\w+\n-{3,}\n)", _doc(value), maxsplit=1)
    call = "" if isinstance(value, property) else f"`{name}({_arguments(value)})`\n\n"
    return f"{call}{prose}\n" + "".join(f"\n```text\n{own}\n```\n" for own in sections)


def _doc(value: Any) -> str:
    """Empty where it would be inherited from another package, whose words change."""
    theirs = {inspect.getdoc(own) for own in vars(tt.TopicModel.__base__).values()}
    return "" if (found := inspect.getdoc(value)) in theirs else found or ""


def _arguments(value: Any) -> str:
    signature = inspect.signature(value)
    bare = [
        own.replace(annotation=own.empty)
        for own in signature.parameters.values()
        if own.name != "self"
    ]
    return str(inspect.Signature(bare))[1:-1]


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
