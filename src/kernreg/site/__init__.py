"""kernreg's own pages. docs/site.md describes them."""
