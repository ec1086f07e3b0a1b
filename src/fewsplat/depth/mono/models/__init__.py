"""Networks that `transformers` does not load, one file each. They are found by being here.

A file defines `claims(name) -> bool`, whether `--mono name` means its model, and
`load(name) -> MonoSource`. It imports slow or optional libraries inside `load` only.
"""
