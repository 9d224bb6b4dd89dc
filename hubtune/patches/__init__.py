"""Where hubtune changes a library from outside. TensorFlow's are in `trainer/patches.py`."""

import inspect


def require(owner: object, name: str, *parameters: str) -> None:
    """Fails at once if a library has changed what a patch replaces, which would then do nothing."""
    found = getattr(owner, name, None)
    own = [*inspect.signature(found).parameters] if callable(found) else []
    if found is None or own[: len(parameters)] != [*parameters]:
        raise ImportError(f"{owner} has changed its `{name}`. Install with constraints.txt.")
