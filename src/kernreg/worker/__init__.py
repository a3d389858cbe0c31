"""What runs inside a release's environment. Only this package imports torch.

It can count on torch and the standard library alone: kernreg's dependencies are not there.
`describe`, and all that it imports, does without torch as well.
"""
