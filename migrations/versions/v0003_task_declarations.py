"""Each validated job gets its task's declaration, which clients read in place of its name."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_JOBS_AT_ONCE = 1000
_LOOP = (
    "fine_tune epochs batch_size accumulation_steps learning_rate optimizer weight_decay ema_decay "
    "clip_norm precision xla seed best_metric patience checkpoint_every_steps"
)
_IMAGES = "augment flips image_size"
_LOSS = {"name": "loss", "title": "Loss", "higher_is_better": False, "is_share": False}


def upgrade() -> None:
    names = ("plan", "resolved")
    jobs = sa.table("jobs", sa.column("id"), *(sa.column(name, sa.JSON) for name in names))
    page, last = sa.select(jobs).order_by(jobs.c.id).limit(_JOBS_AT_ONCE), ""
    while rows := op.get_bind().execute(page.where(jobs.c.id > last)).all():
        for last, *plans in rows:
            declared = {
                name: plan | {"declaration": _declaration(plan)}
                for name, plan in zip(names, plans, strict=True)
                if plan
            }
            if declared:
                op.execute(jobs.update().where(jobs.c.id == last).values(declared))


def _declaration(plan: dict[str, Any]) -> dict[str, Any]:
    """Of the four tasks that there were, each of which left a setting that the others did not."""
    if plan.get("input_shape"):
        found = _declared(
            [], _parts(image="image"), _parts(boxes="boxes"), f"head_epochs {_IMAGES}"
        )
        return found | {
            "metrics": [*_shares(map50="mAP@0.5", map="COCO mAP"), _LOSS],
            "class_metrics": _shares(map50="AP@0.5", map="COCO AP"),
            "counted": "boxes",
        }
    if plan.get("max_target_length"):
        own = "max_length max_target_length lora_rank"
        found = _declared(["source", "target"], _parts(source="prompt"), _parts(text="text"), own)
        return found | {"metrics": [*_shares(rouge_l="ROUGE-L"), _LOSS]}
    answer, own = _parts(label="label", scores="scores"), "head_epochs dropout margin class_weight"
    if plan.get("image_size"):
        found = _declared(["image", "label"], _parts(image="image"), answer, f"{own} {_IMAGES}")
    else:
        is_paired = plan.get("columns", {}).get("text_pair") is not None
        pair = _parts(text_pair="text") if is_paired else []
        roles = ["text", "label", "text_pair"]
        found = _declared(roles, _parts(text="text") + pair, answer, f"{own} max_length")
    means = _shares(accuracy="Accuracy", balanced_accuracy="Balanced accuracy", macro_f1="Macro F1")
    return found | {
        "metrics": [*means, _LOSS],
        "class_metrics": _shares(f1="F1", precision="Precision", recall="Recall"),
        "exports": ["saved_model", "keras", *["tflite"] * bool(plan.get("image_size"))],
    }


def _declared(roles: list[str], inputs: object, answer: object, settings: str) -> dict[str, Any]:
    used = f"{_LOOP} {settings}".split()
    return {"roles": roles, "inputs": inputs, "answer": answer, "settings": used}


def _parts(**types: str) -> list[dict[str, str]]:
    return [{"name": name, "type": type_} for name, type_ in types.items()]


def _shares(**titles: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "title": title, "higher_is_better": True, "is_share": True}
        for name, title in titles.items()
    ]
