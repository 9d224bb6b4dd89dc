"""What a task says of itself. Clients read this, and know no task or metric by name."""

from pydantic import BaseModel


class Metric(BaseModel):
    name: str
    title: str
    higher_is_better: bool = True
    is_share: bool = True
    """It runs from 0 to 1, and may be shown as a percentage."""


class Part(BaseModel):
    """Of an instance, where `name` is a column role, or of a prediction, where it is a key."""

    name: str
    type: str
    """An input is `text`, `image`, `table`, `turns` of a conversation, a chat's `messages`, a
    `prompt`, which keeps its indentation, or a `passage`, which is sent untouched because the
    answer counts its characters. An answer is `label`, `labels`, `scores`, `text`, `number`,
    `boxes`, `entities`, a table's `cells`, or a `span` of the passage with an `offset` for each
    end. Clients show any other as JSON."""
    optional: bool = False


class Declaration(BaseModel):
    roles: list[str]
    """The fields of `columns` that the task reads."""
    inputs: list[Part]
    """An instance is one of these, or a list of them all."""
    keyed: bool = False
    """An instance is instead an object, with each input under its name."""
    answer: list[Part]
    metrics: list[Metric]
    """The first is the headline. `loss` is among them."""
    class_metrics: list[Metric] = []
    """Those of `result.per_class`. The first ranks the classes."""
    counted: str = "examples"
    """What a class's `support` counts."""
    settings: list[str]
    """The hyperparameters that the task uses."""
    exports: list[str] = ["saved_model"]

    def metric(self, name: str) -> Metric:
        return {each.name: each for each in self.metrics}[name]

    def takes(self, input_type: str) -> bool:
        return any(each.type == input_type for each in self.inputs)
