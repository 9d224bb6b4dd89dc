"""An earlier job's weights, laid over the model that it started from.

A job publishes them as `weights.safetensors`. For `job://ID`, the worker puts that file in the
model's folder under the name in `hubtune.orders.TUNED_WEIGHTS`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from safetensors import safe_open
from safetensors.numpy import save_file

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import TUNED_WEIGHTS

from ..first_release import migrated
from ..weights import Arrays, write_weights
from .branches import without_masks
from .model import Model


class TrainedFor(BaseModel):
    classes: list[str]
    image_size: int | None
    max_length: int | None
    pooling: str | None = None


@dataclass(frozen=True)
class TunedWeights:
    about: TrainedFor
    arrays: Arrays

    @classmethod
    def beside(cls, model: Path, part: str) -> Self | None:
        """The weights of one part, such as `backbone`, if a job left any in a model's folder."""
        if not (path := model / TUNED_WEIGHTS).is_file():
            return None
        with safe_open(path, framework="numpy") as file:
            names = [name for name in file.keys() if name.startswith(f"{part}/")]  # noqa: SIM118
            about = TrainedFor.model_validate_json(file.metadata()["about"])
            return cls(about, migrated({name: file.get_tensor(name) for name in names}, model))

    def save(self, path: Path) -> None:
        save_file(self.arrays, path, metadata={"about": self.about.model_dump_json()})

    def apply_to(self, model: Model) -> None:
        sizes = {weight.name: weight.size for weight in model.weights}
        arrays = without_masks(self.arrays)
        if any(sizes.get(name) != value.size for name, value in arrays.items()):
            raise Refusal(
                ErrorCode.INVALID_MODEL,
                "The earlier job's weights do not fit its model as this job would load it.",
                param="model",
                hint="Leave `image_size` and `max_length` out, to keep that job's.",
            )
        write_weights(model.weights, arrays)
