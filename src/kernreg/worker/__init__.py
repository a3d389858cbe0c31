"""The process that runs inside a version's environment. Only this package imports torch.

It can count on torch, asv's runner and the standard library, but not on kernreg's other
dependencies. Importing torch takes seconds, so `describe` and `existing` put it off.
"""
