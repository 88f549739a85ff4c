"""Sphinx's settings. Build the site with `sphinx-build -W -E docs site`."""

from typing import Any

from sphinx.application import Sphinx

import sycl_reduce

project = "sycl_reduce"
release = sycl_reduce.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# Headings get GitHub's anchors, so that one link works both there and in the site.
myst_heading_anchors = 4
# Docstrings mark code with single backticks, as Markdown does.
default_role = "literal"
highlight_language = "python"
# Quotes stay straight, so that a string such as "cpu" can be copied.
smartquotes_action = "D"

# Each parameter's help says what it takes. The annotations would bury the names and defaults.
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "special-members": "__call__"}
napoleon_numpy_docstring = False
napoleon_attr_annotations = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


def skip_tuple_field(app: Sphinx, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out a named tuple's fields, which the help of their class already describes."""
    return True if (member.__doc__ or "").startswith("Alias for field number") else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_tuple_field)
