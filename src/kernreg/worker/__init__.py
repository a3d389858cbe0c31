"""What runs inside a release's environment. Only this package imports torch.

It can count on torch, asv's runner and the standard library alone: kernreg's other dependencies are
not there. `describe` does without torch as well, and so does `adopted` for as long as it can.
"""
