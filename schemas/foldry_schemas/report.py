"""The evidence that comes with a result: what changed, how it was checked, what it gained."""

from typing import Literal

from foldry_schemas.base import Document
from foldry_schemas.drawing import Drawing
from foldry_schemas.options import Device, Format, Options
from foldry_schemas.plan import Plan
from foldry_schemas.precision import Precision

Verdict = Literal["verified", "verified-in-regions", "within-budget", "not-verified"]


class ModelSummary(Document):
    """The size of a model."""

    format: Format
    opset: int | None = None
    nodes: int
    """Nodes in a graph, its subgraphs and its functions; stores in TensorIR; index expressions."""
    weight_bytes: int = 0
    operators: dict[str, int] = {}
    index_operations: int | None = None
    """Operators in index expressions, or in the indices and conditions of TensorIR."""
    buffers: int | None = None
    """Buffers that TensorIR allocates for itself, without accumulators of one element."""
    buffer_bytes: int | None = None
    """All that TensorIR allocates, where the size is static."""


class Savings(Document):
    """What index expressions or TensorIR no longer need."""

    index_operations: int
    buffers: int = 0
    buffer_bytes: int = 0


class AppliedRule(Document):
    """A rule that changed the model."""

    rule: str
    count: int
    at: list[str]
    """The first few tensors, blocks or lines that it rewrote."""
    changes_results: bool = False
    """Whether the result is meant to differ from the original's, as was asked for."""
    drawing: Drawing | None = None
    """The first place in a graph."""


class Refusal(Document):
    """A rewrite that is not in the result, and why."""

    rule: str
    reason: str
    count: int = 1
    at: list[str]
    """The first few tensors concerned."""


class Check(Document):
    """How the result was compared with the original."""

    verdict: Verdict
    summary: str
    """The verdict in a sentence, with what could not be run."""
    judge: str | None = None
    """The runtime that ran both models."""
    user_samples: int = 0
    generated_samples: int = 0
    max_error: float | None = None
    """The largest difference in any output, relative to that output's largest value."""


class Host(Document):
    """Where the timings were taken."""

    device: Device
    processor: str
    """The name of the CPU or GPU."""
    threads: int
    runtime: str
    system: str


class Measurement(Document):
    """One model in ONNX Runtime with all its optimizations on, or TensorIR compiled by TVM."""

    median_ms: float
    p90_ms: float
    runs_ms: list[float] = []
    """All runs from the fastest to the slowest, or 101 evenly spaced ones."""
    load_ms: float | None = None
    peak_memory_bytes: int | None = None
    operator_ms: dict[str, float]
    """Time in one run, by operator type, as the runtime executes the model; or by function.

    Empty on a GPU.
    """
    gpu_nodes: int | None = None
    """With a GPU: how many nodes ran on it, without the copies to and from it."""
    cpu_nodes: dict[str, list[str]] = {}
    """With a GPU: the nodes that fell back to the CPU, by operator type."""


class Speedup(Document):
    """The median ratio of interleaved runs, with its 95% confidence interval."""

    ratio: float
    low: float
    high: float
    verdict: Literal["faster", "slower", "no measurable change"]


class Trial(Document):
    """One variant of a rewrite against the region as it was, on one sample."""

    variant: str
    before_ms: float
    after_ms: float
    speedup: Speedup


class Choice(Document):
    """A kind of region whose rewrite was decided by timing."""

    rule: str
    region: str
    """Its main operator and shapes."""
    trials: list[Trial] = []
    chosen: str | None = None
    """The variant that was kept, if any."""
    count: int = 0
    at: list[str] = []
    """The first few tensors where it occurs."""
    saved_ms: float = 0
    """In all its places together, on the first sample."""


class Timing(Document):
    """The original and the result, timed side by side."""

    host: Host
    input_shapes: dict[str, list[int]]
    rounds: int
    before: Measurement
    after: Measurement
    speedup: Speedup


class Report(Document):
    """Everything that Foldry knows about one result."""

    version: Literal[1] = 1
    """The version of this format."""
    foldry_version: str
    options: Options
    before: ModelSummary
    after: ModelSummary
    saved: Savings | None = None
    rewrites: list[AppliedRule]
    rolled_back: list[Refusal]
    """Rewrites that failed the check."""
    near_misses: list[Refusal]
    """Rules that almost applied."""
    choices: list[Choice] = []
    precision: Precision | None = None
    """Set with `max_error`."""
    check: Check
    timing: Timing | None
    plan: Plan = Plan()
    """What `--plan` replays."""
    notes: list[str]
    seconds: float
    """How long the job took."""
