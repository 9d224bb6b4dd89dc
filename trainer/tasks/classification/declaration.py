"""What the two classifiers take, give and are judged by."""

from hubtune.declaration import Declaration, Metric, Part

from ..declaring import LOOP_SETTINGS, LOSS


def _classifier(roles: list[str], settings: list[str], exports: list[str]) -> Declaration:
    return Declaration(
        roles=[roles[0], "label", *roles[1:]],
        inputs=[Part(name=roles[0], type=roles[0])],
        answer=[Part(name="label", type="label"), Part(name="scores", type="scores")],
        metrics=[
            Metric(name="accuracy", title="Accuracy"),
            Metric(name="balanced_accuracy", title="Balanced accuracy"),
            Metric(name="macro_f1", title="Macro F1"),
            LOSS,
        ],
        class_metrics=[
            Metric(name="f1", title="F1"),
            Metric(name="precision", title="Precision"),
            Metric(name="recall", title="Recall"),
        ],
        settings=[*LOOP_SETTINGS, "head_epochs", "dropout", "margin", "class_weight", *settings],
        exports=["saved_model", "keras", *exports],
    )


OF_IMAGES = _classifier(["image"], ["augment", "flips", "image_size"], ["tflite"])
OF_TEXTS = _classifier(["text", "text_pair"], ["max_length"], [])
OF_PAIRS = OF_TEXTS.model_copy(
    update={"inputs": [*OF_TEXTS.inputs, Part(name="text_pair", type="text")]}
)
