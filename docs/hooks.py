"""What the site adds to the manual, so that the Markdown need hold nothing that only MkDocs understands."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

README = Path(__file__).parents[1] / "README.md"
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
NAME = re.compile(r"^\| `(caseback\.[\w.]+)`", re.MULTILINE)
CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|[\[*<]")


def on_files(files, config):
    """The README is the site's first page."""
    content = README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=content))
    return files


def on_page_markdown(markdown, page, **_):
    """Each table of the API reference is followed by the signatures and docstrings of the names in it."""
    return TABLE.sub(_with_docstrings, markdown) if page.file.src_uri == "api.md" else markdown


def _with_docstrings(table):
    names, entries = NAME.findall(table[0]), ""
    owners = {name.rpartition(".")[0] for name in names}
    for name in names:
        entries += f"\n::: {name}\n"
        if name in owners:  # Its public members have rows of their own, and the others are internal.
            entries += "    options: { members: false, merge_init_into_class: false }\n"
    return NAME.sub(r"| [`\1`][\1]", table[0]) + entries


class PlainDocstrings(griffe.Extension):
    """Docstrings give shapes in square brackets, which Markdown would take for links."""

    def on_instance(self, *, obj, **_):
        """Outside code spans, write each character that would start markup as an entity."""
        if obj.docstring:
            escaped = CODE_OR_MARKUP.sub(lambda found: found[1] or f"&#{ord(found[0])};", obj.docstring.value)
            obj.docstring.value = escaped
