"""What a user asks for. A setting left out is chosen while the job validates."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, StringConstraints

TaskName = Literal[
    "image_classification",
    "text_classification",
    "text_to_text",
    "object_detection",
    "question_answering",
    "table_question_answering",
    "token_classification",
    "text_regression",
    "image_regression",
]
StrategyName = Literal["mirrored", "multi_worker", "parameter_server"]
OptimizerName = Literal["adamw", "adam", "sgd"]
Precision = Literal["float32", "mixed_float16", "mixed_bfloat16"]
ExportName = Literal["saved_model", "keras", "tflite", "onnx", "onnx_int8", "transformers"]

URI_FIELDS = ("model", "preprocessor", "dataset", "validation_dataset", "test_dataset")


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


# PostgreSQL cannot store NUL in text.
_Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00]*$")]
Uri = Annotated[_Text, StringConstraints(strip_whitespace=True, max_length=4096)]
Name = Annotated[_Text, StringConstraints(max_length=200)]
Whole = Annotated[int, BeforeValidator(_refuse_boolean)]
Real = Annotated[float, BeforeValidator(_refuse_boolean)]
Fraction = Annotated[Real, Field(gt=0, lt=1)]
# In this order, so that "0.2" in quotes is a share too.
ShareOrUri = Annotated[Fraction | Uri, Field(union_mode="left_to_right")]
Column = Name | Annotated[StrictInt, Field(ge=0)]
ColumnList = Annotated[list[Column], Field(min_length=1, max_length=100)]
LabelColumns = Annotated[list[Column], Field(min_length=1, max_length=10_000)]
ClassWeights = Literal["balanced"] | dict[str, Annotated[Real, Field(ge=0)]]


class Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Columns(Request):
    """Which columns of a table hold what. Each is a name, or a position from 0."""

    text: Column | ColumnList | None = None
    """The text to classify, or to find entities in. A list is joined in order."""
    text_pair: Column | None = None
    """A second text, for tasks on pairs."""
    label: Column | LabelColumns | None = None
    """A class, several labels or a number. A list names a 0/1 column for each label."""
    image: Column | None = None
    """Image paths, or image bytes."""
    source: Column | ColumnList | None = None
    """What a language model reads. A list is joined in order."""
    target: Column | None = None
    """What it should write."""
    messages: Column | None = None
    """A chat, in place of `source` and `target`."""
    question: Column | None = None
    context: Column | None = None
    """The passage that a question is about."""
    table: Column | None = None
    """The table that a question is about, or the path of its file."""
    answer: Column | None = None
    tokens: Column | None = None
    """A list of words."""
    tags: Column | None = None
    """A list with a tag for each word."""
    entities: Column | None = None
    """A list of labelled character spans in `text`."""


class Hyperparameters(Request):
    """Each has an automatic value, which the job shows in `resolved`."""

    fine_tune: bool | Literal["auto"] = "auto"
    """`auto` tunes all that the model allows; `true` fails if that is nothing; `false` trains
    the head alone."""
    epochs: Whole | None = Field(None, ge=1, le=100_000)
    """Passes over the data in the last phase."""
    head_epochs: Whole | None = Field(None, ge=0, le=100_000)
    """Passes that fit the head before tuning. 0 goes straight to `tune`."""
    batch_size: Whole | None = Field(None, ge=1, le=1_000_000)
    """Examples per optimizer update, over all devices."""
    accumulation_steps: Whole | None = Field(None, ge=1, le=1_000_000)
    """Splits the batch to save memory. It never changes the result."""
    learning_rate: Real | None = Field(None, gt=0)
    """The peak rate of the last phase."""
    optimizer: OptimizerName | None = None
    weight_decay: Real | None = Field(None, ge=0)
    """Decoupled decay, on all weights but biases and norms."""
    ema_decay: Real | None = Field(None, ge=0, lt=1)
    """Validates and exports a moving average of the weights. 0 turns it off."""
    clip_norm: Real | None = Field(None, ge=0)
    """Caps the global norm of the gradients. 0 turns it off."""
    dropout: Real | None = Field(None, ge=0, lt=1)
    """The head's dropout rate. 0 turns off every source of dropout, the backbone's too."""
    margin: Real | None = Field(None, ge=0, le=100)
    """Taken off the right class's logit in a classifier's `tune` phase. 0 turns it off."""
    class_weight: ClassWeights | None = None
    """`balanced`, or a weight for each class name. `{}` weighs every example alike."""
    augment: bool | None = None
    """Random crops of images while tuning."""
    flips: bool = False
    """Also mirror them left to right. Only for data where a mirror image keeps its class."""
    image_size: Whole | None = Field(None, ge=8, le=4096)
    max_length: Whole | None = Field(None, ge=4, le=131_072)
    """Tokens kept of each text, or read at once where a long text is read in windows."""
    max_target_length: Whole | None = Field(None, ge=1, le=131_072)
    """Tokens kept of each target, and the most that the model writes or picks as an answer."""
    lora_rank: Whole | None = Field(None, ge=1, le=4096)
    """Train adapters of this rank in place of a language model's own weights."""
    speedup: Real | None = Field(None, gt=1, le=100)
    """Cut the model until its export answers this many times as fast, on a CPU."""
    precision: Precision | Literal["auto"] | None = None
    """`auto` is mixed on GPUs with tensor cores, and otherwise float32."""
    xla: bool = True
    """Compile with XLA: the step on GPUs, and the update of large weights on a CPU."""
    seed: Whole = Field(0, ge=0, lt=2**31)
    best_metric: Name | None = None
    """The validation metric that picks the exported weights."""
    patience: Whole | None = Field(None, ge=0, le=100_000)
    """Epochs without a better `best_metric` before the last phase stops. 0 never stops early."""
    checkpoint_every_steps: Whole | None = Field(None, ge=1, lt=2**31)


class JobSpec(Request):
    """A fine-tuning job. Only `model` and `dataset` are required."""

    model: Uri
    """A Hub handle: a TF Hub or Kaggle URL, `hf://`, `kaggle://`, a preset name or a path.
    `job://ID` starts from an earlier job's weights."""
    dataset: Uri
    """A path on the workers' disk, a URL, a bucket URI, or the `uri` of an upload."""
    gpus: Whole = Field(1, ge=0, le=1024)
    """0 runs on a worker's CPU."""
    task: TaskName | None = None
    multi_label: bool | None = None
    """A classifier's examples may each have several labels, or none. Left out, the data decides."""
    validation_dataset: ShareOrUri | None = None
    """A URI, or the share of `dataset` to hold out."""
    test_dataset: ShareOrUri | None = None
    """A URI or a share, scored once on the export."""
    split_seed: Whole | None = Field(None, ge=0, lt=2**31)
    """Decides the splits that are drawn. Left out, `hyperparameters.seed` does."""
    preprocessor: Uri | None = None
    """The preprocessing model of a BERT-style TF Hub encoder, when its handle does not tell."""
    columns: Columns = Columns()
    encoding: Name | None = None
    """The encoding of text files that are not UTF-8."""
    label_separator: Annotated[_Text, StringConstraints(max_length=10)] | None = None
    """What joins an example's labels in one cell, where the data does not tell."""
    decimal_mark: Literal[".", ","] | None = None
    """Of the numbers to learn, where the data does not tell, as with 1,234."""
    max_skipped_share: Real = Field(0.1, ge=0, le=1)
    """The job fails when more of its examples than this cannot be used."""
    strategy: StrategyName | Literal["auto"] = "auto"
    hyperparameters: Hyperparameters = Hyperparameters()
    validate_only: bool = False
    """End after validating, with the report."""
    name: Name | None = None
    tags: list[Name] = Field([], max_length=50)
    priority: Whole = Field(0, ge=-1000, le=1000)
    """Higher runs first."""
    exports: list[ExportName] = Field([], max_length=10)
    """A SavedModel is always exported. A format that the model cannot give is refused."""
    webhook_url: Uri | None = None
    """Gets a signed POST at each change of state."""
