"""Sphinx's settings for `make docs`. The site keeps the repository's layout and links."""

import re
import tomllib
from pathlib import Path

from docutils.nodes import SkipNode
from latex2mathml.converter import convert

project, copyright = "flowuq", "the flowuq authors"
release = tomllib.loads(Path("../pyproject.toml").read_text())["project"]["version"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build", "runs", "scratch", "sweeps"]
extensions = ["myst_parser", "sphinx.ext.autodoc"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
smartquotes = False
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"

html_theme = "furo"
html_math_renderer = "mathml"


def add_contents(app, page, source):
    """The side bar follows the README's list of pages. A page that is not listed is an error."""
    if page == root_doc:
        sections = re.findall(r"^## (Guides|Manual)\n(.*?)(?=^## |\Z)", source[0], re.M | re.S)
        for title, text in sections:
            pages = "\n".join(re.findall(r"^\| \[.*?\]\((.*?)\)", text, re.M))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n\n{pages}\n```\n"


def as_mathml(display, padding):
    """Browsers draw MathML themselves, so the site needs no network."""

    def visit(writer, node):
        mathml = convert(node.astext(), display=display)
        writer.body.append(mathml.replace("<math ", f'<math style="padding: {padding}" '))
        raise SkipNode

    return visit, None


def setup(app):
    app.connect("source-read", add_contents)
    app.add_html_math_renderer("mathml", as_mathml("inline", "0"), as_mathml("block", "0.6em 0"))
