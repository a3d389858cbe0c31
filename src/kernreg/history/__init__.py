"""Which releases and commits a library has, and how a range of them is named."""
