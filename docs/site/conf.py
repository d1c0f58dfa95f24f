"""Sphinx settings. `build.py` assembles the sources that they apply to."""

from pygments.lexers.special import TextLexer
from sphinx.highlighting import lexers

import labkit

project = "labkit"
release = labkit.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc", "sphinx_copybutton"]
nitpicky = True
smartquotes = False  # they would turn --flag into a dash

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 4  # the same anchors as on GitHub
lexers["csv"] = TextLexer()
nb_execution_mode = "off"  # `labkit build` has stored the outputs

default_role = "literal"  # docstrings use single backticks for code
# Matplotlib generates `set` for every subclass of Figure.
autodoc_default_options = {"members": True, "member-order": "bysource", "exclude-members": "set"}
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_typehints = "none"
# Types stay plain text, since resolving those of other libraries needs the network.
numpydoc_xref_param_type = False
numpydoc_show_class_members = False  # autodoc lists them
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"labkit {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"
