"""The formats of `kernreg compare` and `kernreg regressions`."""
