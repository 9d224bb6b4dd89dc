"""How the encoders differ: a few options from config.json, and their names for their weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..checkpoint import unsupported_option

Config = dict[str, Any]


@dataclass(frozen=True)
class Names:
    """BERT's, without the prefix that a task's checkpoint adds."""

    words: str = "embeddings.word_embeddings"
    embedding_norm: str = "embeddings.LayerNorm"
    block: str = "encoder.layer"
    query_key_value: tuple[str, ...] = tuple(
        f"attention.self.{each}" for each in ("query", "key", "value")
    )
    attention_output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    contract: str = "output.dense"
    feed_forward_norm: str = "output.LayerNorm"


@dataclass(frozen=True)
class Pooler:
    """What a published classifier puts between the tokens and its last layer."""

    dense: str
    activation: str
    last_layer: str = "classifier"
    norm: str | None = None
    tokens: str = "cls"


@dataclass(frozen=True)
class Architecture:
    prefix: str
    blocks: int
    heads: int
    longest: int
    activation: str
    epsilon: float
    dropout: float
    attention_dropout: float
    pooler: Pooler
    names: Names = Names()
    has_position_table: bool = True
    reserved_positions: int = 0
    """Rows at the start of that table, which no real token has."""
    relative: Literal["bucket_bias", "disentangled", "rotary"] | None = None
    norms_first: bool = False
    reads_tables: bool = False
    """It has TAPAS's embeddings for a token's place in a table."""
    restarts_positions: bool = False
    """Each cell of a table counts its positions from 0."""
    gated: bool = False


def _bert(config: Config, prefix: str = "bert.") -> Architecture:
    if config.get("is_decoder"):
        raise unsupported_option("`is_decoder`")
    if (kind := config.get("position_embedding_type") or "absolute") != "absolute":
        raise unsupported_option(f"{kind} positions")
    return Architecture(
        prefix,
        blocks=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        longest=config.get("max_position_embeddings", 512),
        activation=config.get("hidden_act", "gelu"),
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=config.get("hidden_dropout_prob", 0.1),
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
        pooler=Pooler("pooler.dense", "tanh"),
    )


def _roberta(config: Config, prefix: str = "roberta.") -> Architecture:
    bert, reserved = _bert(config, prefix), config.get("pad_token_id", 1) + 1
    pooler = Pooler("classifier.dense", "tanh", "classifier.out_proj")
    return replace(
        bert, longest=bert.longest - reserved, reserved_positions=reserved, pooler=pooler
    )


def _electra(config: Config) -> Architecture:
    pooler = Pooler("classifier.dense", "gelu", "classifier.out_proj")
    return replace(_bert(config, "electra."), pooler=pooler)


def _tapas(config: Config) -> Architecture:
    restarts = config.get("reset_position_index_per_cell", True)
    return replace(_bert(config, "tapas."), reads_tables=True, restarts_positions=restarts)


def _mpnet(config: Config) -> Architecture:
    names = Names(
        query_key_value=tuple(f"attention.attn.{each}" for each in "qkv"),
        attention_output="attention.attn.o",
        attention_norm="attention.LayerNorm",
    )
    return replace(_roberta(config, "mpnet."), names=names, relative="bucket_bias")


def _distilbert(config: Config) -> Architecture:
    return Architecture(
        "distilbert.",
        blocks=config["n_layers"],
        heads=config["n_heads"],
        longest=config.get("max_position_embeddings", 512),
        activation=config.get("activation", "gelu"),
        epsilon=1e-12,
        dropout=config.get("dropout", 0.1),
        attention_dropout=config.get("attention_dropout", 0.1),
        pooler=Pooler("pre_classifier", "relu"),
        names=Names(
            block="transformer.layer",
            query_key_value=tuple(f"attention.{each}_lin" for each in "qkv"),
            attention_output="attention.out_lin",
            attention_norm="sa_layer_norm",
            expand="ffn.lin1",
            contract="ffn.lin2",
            feed_forward_norm="output_layer_norm",
        ),
    )


def _deberta(config: Config) -> Architecture:
    """Version 3, whose `model_type` is still deberta-v2."""
    terms = config.get("pos_att_type") or ""
    is_third = (
        config.get("relative_attention")
        and config.get("share_att_key")
        and all(each in terms for each in ("c2p", "p2c"))
        and config.get("position_buckets", -1) > 0
        and not config.get("conv_kernel_size")
        and config.get("embedding_size") in (None, config["hidden_size"])
    )
    if not is_third:
        raise unsupported_option("the attention of a DeBERTa before version 3")
    projections = tuple(f"attention.self.{each}_proj" for each in ("query", "key", "value"))
    return replace(
        _bert(config, "deberta."),
        epsilon=config.get("layer_norm_eps", 1e-7),
        pooler=Pooler("pooler.dense", config.get("pooler_hidden_act", "gelu")),
        names=Names(query_key_value=projections),
        has_position_table=config.get("position_biased_input", True),
        relative="disentangled",
    )


def _modernbert(config: Config) -> Architecture:
    return Architecture(
        "model.",
        blocks=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        longest=config.get("max_position_embeddings", 8192),
        activation=config.get("hidden_activation", "gelu"),
        epsilon=config.get("norm_eps", 1e-5),
        dropout=config.get("mlp_dropout", 0.0),
        attention_dropout=config.get("attention_dropout", 0.0),
        pooler=Pooler(
            "head.dense",
            config.get("classifier_activation", "gelu"),
            norm="head.norm",
            tokens=config.get("classifier_pooling", "cls"),
        ),
        names=Names(
            words="embeddings.tok_embeddings",
            embedding_norm="embeddings.norm",
            block="layers",
            query_key_value=("attn.Wqkv",),
            attention_output="attn.Wo",
            attention_norm="attn_norm",
            expand="mlp.Wi",
            contract="mlp.Wo",
            feed_forward_norm="mlp_norm",
        ),
        has_position_table=False,
        relative="rotary",
        norms_first=True,
        gated=True,
    )


ARCHITECTURES: dict[str, Callable[[Config], Architecture]] = {
    "bert": _bert,
    "distilbert": _distilbert,
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), _roberta),
    "mpnet": _mpnet,
    "electra": _electra,
    "deberta-v2": _deberta,
    "modernbert": _modernbert,
    "tapas": _tapas,
}
"""By `model_type`."""
