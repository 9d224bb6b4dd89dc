"""What every task's declaration has."""

from hubtune.declaration import Metric

LOSS = Metric(name="loss", title="Loss", higher_is_better=False, is_share=False)
LOOP_SETTINGS = (
    *("fine_tune", "epochs", "batch_size", "accumulation_steps", "learning_rate", "optimizer"),
    *("weight_decay", "ema_decay", "clip_norm", "precision", "xla", "seed", "best_metric"),
    *("patience", "checkpoint_every_steps"),
)
