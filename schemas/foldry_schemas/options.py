"""A job's options, declared once for the HTTP API, the command line and Python."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from foldry_schemas.base import Document
from foldry_schemas.errors import FoldryError
from foldry_schemas.plan import Plan

Format = Literal["onnx", "onnxtxt", "tflite", "circle", "mlir", "tvmscript", "jsonl"]
Target = Literal["onnx", "onnxruntime"]
Mode = Literal["inference", "training"]
Device = Literal["cpu", "cuda", "webgpu"]
DimensionName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class Options(Document):
    """How to rewrite, check and time a model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    shape: dict[str, list[NonNegativeInt]] = Field(
        default={}, description="Sizes to check and time at, by input name."
    )
    fix_shapes: bool = Field(
        default=False, description="Make the sizes from `shape`, or from the samples, static."
    )
    set_shape: dict[str, list[NonNegativeInt | DimensionName]] = Field(
        default={}, description="Declare these sizes or dimension names, by input name."
    )
    outputs: list[str] | None = Field(
        default=None, min_length=1, description="Return only these outputs or inner tensors."
    )
    drop_outputs: list[str] = Field(default=[], description="Leave out these outputs.")
    slice_output: list[str] = Field(
        default=[], description="Return only a part of an output, as in `logits[:, -1:]`."
    )
    ignore_padding: str | None = Field(
        default=None,
        description="A [batch, tokens] mask input: outputs by token become 0 where it is 0.",
    )
    freeze_weights: bool = Field(
        default=False, description="Make constants of inputs that have a stored value."
    )
    target: Target = Field(
        default="onnx", description="Write standard operators only, or ONNX Runtime's own too."
    )
    opset: int | None = Field(default=None, ge=7, description="Convert to this opset first.")
    to: Format | None = Field(default=None, title="Format", description="The format of the result.")
    external_data: bool = Field(
        default=False, description="Write an ONNX result's weights to a file of their own."
    )
    single_file: bool = Field(
        default=False, description="Write an ONNX result as one file, if that is under 2 GB."
    )
    mode: Mode | None = Field(
        default=None, description="How to treat normalization and dropout, whatever the model says."
    )
    decompose: bool = Field(
        default=False,
        description="Spell out batch norm, and in training mode layer norm, in primitives.",
    )
    allow_ops: list[str] | None = Field(
        default=None, description="Decompose until only these operators remain."
    )
    passes: list[str] | None = Field(
        default=None, description="Run only these families or rules; `default` is the usual set."
    )
    skip: list[str] = Field(default=[], description="Leave out these families or rules.")
    rtol: float | None = Field(
        default=None,
        ge=0,
        title="Relative tolerance",
        description="Relative tolerance; 1e-4 for float32.",
    )
    atol: float | None = Field(
        default=None,
        ge=0,
        title="Absolute tolerance",
        description="Absolute tolerance, times an output's typical magnitude; 1e-4 for float32.",
    )
    max_error: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Allow lower precision up to this error, as a share of the largest output. "
        "It needs sample inputs.",
    )
    min_agreement: float = Field(
        default=0.95,
        ge=0,
        le=1,
        description="With `max_error`: the share of logits' top entries that must stay the same.",
    )
    min_cosine: float = Field(
        default=0.99,
        ge=0,
        le=1,
        description="With `max_error`: the least cosine similarity that embeddings keep.",
    )
    device: Device = Field(default="cpu", description="Where to check and time.")
    threads: int | None = Field(
        default=None, ge=1, le=1024, description="Threads to time with; by default all cores."
    )
    search_seconds: float = Field(
        default=20, ge=0, description="The most time to spend timing alternatives."
    )
    plan: Plan | None = Field(
        default=None, description="Repeat the choices in an earlier report, to the same bytes."
    )
    no_benchmark: bool = Field(default=False, description="Leave out timing.")
    no_verify: bool = Field(default=False, description="Leave out checking.")

    @model_validator(mode="before")
    @classmethod
    def _accept_positive_switches(cls, given: Any) -> Any:
        """Read `verify=False` as `no_verify=True`, and `benchmark` likewise."""
        if not isinstance(given, Mapping):
            return given
        options = dict(given)
        for switch in ("verify", "benchmark"):
            if isinstance(options.get(switch), bool) and f"no_{switch}" not in options:
                options[f"no_{switch}"] = not options.pop(switch)
        return options

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.external_data and (self.single_file or self.to == "onnxtxt"):
            raise ValueError("--external-data goes with neither --single-file nor text")
        if self.plan and self.plan.lowered and self.max_error is None:
            raise ValueError("this plan lowers precision, so give its --max-error and --inputs too")
        return self

    def given(self) -> dict[str, Any]:
        """The options that were set, even to their defaults, to lay over others."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @classmethod
    def parse(cls, given: Mapping[str, Any] | str | bytes) -> Self:
        """Validate a mapping or JSON text, raising a `FoldryError` that names every mistake."""
        try:
            if isinstance(given, Mapping):
                return cls.model_validate(given)
            return cls.model_validate_json(given)
        except ValidationError as error:
            mistakes = [cls._explain(e["type"], e["loc"], e["msg"]) for e in error.errors()]
            raise FoldryError("invalid-options", " ".join(mistakes)) from None

    @classmethod
    def _explain(cls, kind: str, location: tuple[int | str, ...], message: str) -> str:
        name = ".".join(str(part) for part in location if "constrained-" not in str(part))
        message = message.removeprefix("Value error, ")
        if kind != "extra_forbidden":
            return f"Option {name!r}: {message}." if name else f"Options: {message}."
        if close := get_close_matches(name, cls.model_fields, n=1):
            return f"Unknown option {name!r}; did you mean {close[0]!r}?"
        return f"Unknown option {name!r}; the options are {', '.join(cls.model_fields)}."
