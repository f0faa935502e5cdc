"""The tree of an XML or HTML file. Elements know their place, so that one can be edited alone."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kerasmt.documents.file_text import Edit, FileText

DEEPEST_NESTING = 200
# HTML's rules for attributes, which read XML's too. A quote that never closes takes the rest.
ATTRIBUTE = re.compile(
    r"""[\s/]*+(?P<name>[^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?P<value>"[^"]*+"?+|'[^']*+'?+|[^\s>]*+))?+""",
    re.ASCII,
)
TAG = re.compile(
    rf"</?(?P<tag>[^\s/>]++)(?P<attributes>(?:{ATTRIBUTE.pattern})*+)(?P<end>[\s/]*+>)?", re.ASCII
)


@dataclass(eq=False, slots=True)
class Element:
    """An element; without a name, other markup such as a comment. Its text is decoded.

    Its opening tag runs from `start` to `inner_start`, and its closing tag, which may be missing,
    from `inner_end` to `end`.
    """

    name: str
    start: int
    inner_start: int
    inner_end: int
    end: int
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)

    def find(self, name: str) -> "Element | None":
        """Its first child of this name."""
        return next((child for child in self.elements() if child.name == name), None)

    def elements(self) -> Iterator["Element"]:
        """Its children, apart from text."""
        return (child for child in self.children if isinstance(child, Element))

    def descendants(self) -> Iterator["Element"]:
        """The elements at any depth inside it, in the file's order."""
        for child in self.elements():
            yield child
            yield from child.descendants()

    def placed_children(self) -> Iterator[tuple["Element | str", int, int]]:
        """Each child with its span. Text fills the gap between its neighbours."""
        position = self.inner_start
        for child, following in zip(self.children, [*self.children[1:], None], strict=False):
            if isinstance(child, Element):
                end = child.end
            else:
                end = following.start if isinstance(following, Element) else self.inner_end
            yield child, position, end
            position = end


def check_depth(file: FileText, opened: list[Element]) -> None:
    """Refuse a nesting so deep that walking it would exhaust the stack."""
    if len(opened) > DEEPEST_NESTING:
        raise file.error(
            opened[-1].start,
            f"elements are nested more than {DEEPEST_NESTING} deep. Look for unclosed tags.",
        )


def opening_tag(file: FileText, start: int) -> re.Match[str]:
    """The parts of the tag that begins here."""
    tag = TAG.match(file.text, start)
    assert tag
    return tag


def attribute_edits(
    file: FileText, element: Element, values: Mapping[str, str | None]
) -> Iterator[Edit]:
    """The edits that set these attributes, or remove those that are None."""
    start, end = opening_tag(file, element.start).span("attributes")
    found = [*ATTRIBUTE.finditer(file.text, start, end)]
    for name, value in values.items():
        old = next((one for one in found if one["name"].lower() == name.lower()), None)
        if value is None:
            yield from [Edit(*old.span(), "")] if old else []
            continue
        quote = "'" if old and (old["value"] or "").startswith("'") else '"'
        escaped = html.escape(value, quote=False).replace(quote, html.escape(quote))
        if old:
            yield Edit(old.end("name"), old.end(), f"={quote}{escaped}{quote}")
        else:
            yield Edit(end, end, f' {name}="{escaped}"')


def content_edit(file: FileText, element: Element, markup: str) -> Edit:
    """The edit that replaces what an XML element holds, even if it was written as `<empty/>`."""
    if element.inner_start < element.end:
        return Edit(element.inner_start, element.inner_end, markup)
    tag = opening_tag(file, element.start)
    return Edit(*tag.span("end"), f">{markup}</{tag['tag']}>")
