"""What a GPU has that is worth turning on."""

import tensorflow as tf

from hubtune.spec import Precision

_FIRST_WITH_FLOAT16_CORES = 7  # Volta
_FIRST_WITH_BFLOAT16_CORES = 8  # Ampere


def oldest_generation() -> int:
    """The lowest major compute capability among this process's GPUs, or 0 with none."""
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return min((each.get("compute_capability", (0,))[0] for each in details), default=0)


def precision_for(generation: int) -> Precision:
    if generation >= _FIRST_WITH_BFLOAT16_CORES:
        return "mixed_bfloat16"
    return "mixed_float16" if generation == _FIRST_WITH_FLOAT16_CORES else "float32"


def use_xla() -> None:
    """Compile the runs of GPU operations that XLA knows, and leave strings and crops to TensorFlow.

    It does nothing on a CPU, where XLA is slower than oneDNN.
    """
    tf.config.optimizer.set_jit("autoclustering")
