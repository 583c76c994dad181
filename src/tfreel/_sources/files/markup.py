"""XML, as labelling tools and people write it."""

import re
from xml.etree import ElementTree

from tfreel._sources.files.text import ambiguous_encoding, readings

_DECLARATION = re.compile(r"""\s*<\?xml[^>]*\?>""")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_BARE_AMPERSAND = re.compile(r"&(?!\w+;|#\d+;|#x[0-9a-fA-F]+;)")


def _parse(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise ValueError("it declares entities, which annotations never need")
    text = _BARE_AMPERSAND.sub("&amp;", _DECLARATION.sub("", text, count=1))
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _declared_encoding(data: bytes) -> str | None:
    """None also where an editor has saved the file as UTF-8 and left the declaration."""
    match = _DECLARED_ENCODING.match(data)
    if not match or match[1].lower().startswith(b"utf"):
        return None
    declared = match[1].decode()
    try:
        as_utf8 = data.decode()
    except UnicodeDecodeError:
        return declared
    # A few GBK characters are valid UTF-8 too. A wrong reading breaks letters into more.
    is_right = not data.isascii() and len(data.decode(declared, "replace")) == len(as_utf8)
    return declared if is_right else None


def _class_names(root: ElementTree.Element) -> tuple[str | None, ...]:
    return tuple(e.text if e.tag == "name" else e.get("label") for e in root.iter())


def read_xml(data: bytes, encoding: str | None, name: str, tag: str) -> ElementTree.Element:
    """The root, which must be a `tag`. Raises ValueError or ParseError with the reason."""
    texts = readings(data, encoding or _declared_encoding(data), name)
    roots = [_parse(text) for text in texts.values()]
    # Often only an unused <path> holds the letters on which encodings differ.
    if len(roots) > 1 and len(set(map(_class_names, roots))) > 1:
        raise ambiguous_encoding(texts, name)
    if roots[0].tag != tag:
        raise ValueError(f"its root is <{roots[0].tag}>, not <{tag}>")
    return roots[0]


def text_at(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
