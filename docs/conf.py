"""Sphinx's settings. `make docs` builds the site."""

project = "compilehub"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # they name private types, and the docstrings describe each argument
autodoc_member_order = "bysource"
