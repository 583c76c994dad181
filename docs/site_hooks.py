"""What mkdocs needs in order to build pages that are written to be read as Markdown too."""

import re
import textwrap
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTWARD = re.compile(r"\]\(\.\./([^)#]+)[^)]*\)")
EXAMPLE = re.compile(r"^Example:\n((?:\n*    .*\n?)+)", re.MULTILINE)


def on_files(files, config):
    """A link such as ../examples/demo.py leads out of the site, so the site gets a copy."""
    pages = files.documentation_pages()
    for path in {path for page in pages for path in OUTWARD.findall(page.content_string)}:
        # As text, so that a browser shows it.
        files.append(File.generated(config, f"source/{path}.txt", abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, **_):
    return OUTWARD.sub(r"](source/\1.txt)", markdown)


class ExamplesAsCode(griffe.Extension):
    """A docstring's example has no fences, which would clutter `help`."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(
                lambda found: f"```python\n{textwrap.dedent(found[1]).strip()}\n```\n",
                obj.docstring.value,
            )
