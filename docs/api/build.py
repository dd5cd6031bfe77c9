"""Write the API reference beside this file, from the docstrings of the public names. `make api` runs it."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import griffe

import jaxdiag

HERE = Path(__file__).parent
NOTICE = "<!-- Written by build.py from the docstrings. Edit those, and run `make api`. -->"


def pages() -> dict[str, str]:
    source = griffe.load("jaxdiag", search_paths=[HERE.parents[1]], docstring_parser="google")
    packages = [name for name in jaxdiag.__all__ if name in source.modules and name != "page"]
    index = [f"| [`jd.{name}`]({name}.md) | {_markdown(source[name].docstring.value)} |" for name in packages]
    own = [part for name in jaxdiag.__all__ if name not in packages for part in _entry("jd", source[name])]
    front = [
        "# API reference",
        "Examples assume `import jax, jax.numpy as jnp, numpy as np, jaxdiag as jd`. "
        "A name that is not listed here is private.",
        "\n".join(["| Package | Holds |", "|---|---|", *index]),
        *own,
    ]
    parts = {"README": front} | {name: list(_package(source[name])) for name in packages}
    return {f"{name}.md": "\n\n".join([NOTICE, *page]) + "\n" for name, page in parts.items()}


def _package(package: Any) -> Iterator[str]:
    yield f"# jd.{package.name}"
    yield _markdown(package.docstring.value)
    for name in sorted(import_module(package.path).__all__, key=lambda name: (not name.islower(), name)):
        yield from _entry(f"jd.{package.name}", package[name])


def _entry(prefix: str, item: Any) -> Iterator[str]:
    if not item.docstring:
        raise SystemExit(f"{prefix}.{item.name} is public, so it needs a docstring.")
    yield f"## {item.name}"
    if not item.is_attribute and (item.is_function or item.parameters):
        yield f"`{prefix}.{item.name}({_parameters(item)})`"
    for section in item.docstring.parsed:
        yield _section(section, prefix)
    if item.is_class and (members := list(_members(item))):
        yield _table("Member", members)


def _parameters(item: Any) -> str:
    words: list[str] = []
    for each in item.parameters:
        if each.kind is griffe.ParameterKind.keyword_only and not any(word[0] == "*" for word in words):
            words.append("*")
        stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
        default = "" if each.default is None or each.kind in stars else f"={each.default}"
        words += [stars.get(each.kind, "") + each.name + default] * (each.name != "self")
    return ", ".join(words)


def _members(item: Any) -> Iterator[tuple[str, str]]:
    """Fields, properties, and those methods that have a docstring of their own or of a base class."""
    for name, member in item.all_members.items():
        versions = [each.members[name] for each in (item, *item.mro()) if name in each.members]
        text = next((each.docstring.value for each in versions if each.docstring), "")
        is_value = member.is_attribute and bool({"instance-attribute", "property"} & member.labels)
        if not name.startswith("_") and (text or is_value):
            shape = re.search(r"Array, '(.*?)'\]", str(getattr(member, "annotation", "")))
            shaped = f"`({', '.join(shape[1].split())})` " if shape and shape[1] != "..." else ""
            yield name + (f"({_parameters(member)})" if member.is_function else ""), shaped + text


def _section(section: Any, prefix: str) -> str:
    match section.kind.value:
        case "parameters":
            return _table("Argument", [(each.name, each.description) for each in section.value])
        case "returns":
            return f"Returns: {_markdown(' '.join(each.description for each in section.value))}"
        case "admonition":
            return _example(section.value.description, prefix)
    prose, prompt, example = section.value.partition(">>>")
    return _markdown(prose.strip()) + f"\n\n{_example(prompt + example, prefix)}" * bool(prompt)


def _example(code: str, prefix: str) -> str:
    """A docstring's example runs inside its module, where the names need no package."""
    names = "|".join(import_module(prefix.replace("jd", "jaxdiag", 1)).__all__)
    code = re.sub(r">>> (import|from jaxdiag)\b.*\n", "", code)
    return "```pycon\n" + re.sub(rf"(?<![\w.])({names})\(", rf"{prefix}.\1(", code) + "\n```"


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    lines = [
        f"| `{name}` | " + " ".join(_markdown(text).split()).replace("|", "\\|") + " |" for name, text in rows
    ]
    return "\n".join([f"| {title} | Meaning |", "|---|---|", *lines])


def _markdown(text: str) -> str:
    return re.sub(r":\w+:`", "`", text).replace("``", "`").replace("`jaxdiag.", "`jd.")


if __name__ == "__main__":
    for name, text in pages().items():
        (HERE / name).write_text(text, encoding="utf-8")
