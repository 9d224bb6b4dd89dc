"""Tiny models with random weights, in each format. Each is built on first use, in a fork."""


class TinyModels:
    """`tiny_models.NAME` is the folder that `NAME` in a `*_builders` module writes."""

    def __init__(self, folder, forks):
        self._folder = folder
        self._forks = forks

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        folder = self._folder / name
        if not folder.exists():
            kind = (
                name.partition("_")[0] if name.startswith(("tf1_", "hazard_", "hub_")) else "model"
            )
            self._forks.call(f"tests.support.{kind}_builders:{name}", folder)
        return folder
