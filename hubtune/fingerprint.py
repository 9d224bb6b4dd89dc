"""A digest of the code that turns files into examples, tokens, pixels and features."""

import functools
import hashlib
import sys
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path


@functools.cache
def code_fingerprint() -> str:
    """It changes with any source file of the trainer or the shared package, and any library."""
    libraries = sorted({f"{each.name}=={each.version}" for each in distributions()})
    digest = hashlib.sha256(f"{sys.version_info} {libraries}".encode())
    for package in ("hubtune", "hubtune.trainer"):
        spec = find_spec(package)
        assert spec
        assert spec.origin
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
