"""A report in a few lines, for a person."""

from collections import Counter
from collections.abc import Sequence

from foldry_cli.terminal import printable
from foldry_schemas.precision import Precision
from foldry_schemas.report import (
    AppliedRule,
    Choice,
    Measurement,
    ModelSummary,
    Refusal,
    Report,
    Timing,
)

_MOST_LINES = 6


def summarize(report: Report, files: Sequence[str], *, cached: bool = False) -> str:
    wrote = f"{', '.join(files)} in {report.seconds:.1f} s"
    if cached:
        wrote += ", by an identical earlier job"
    rewrites = sorted(report.rewrites, key=lambda rule: -rule.count)
    kept = sorted((c for c in report.choices if c.chosen), key=lambda choice: -choice.saved_ms)
    sections = {
        "Wrote": [wrote] if files else [],
        "Check": [f"{report.check.verdict.replace('-', ' ')}: {report.check.summary}"],
        "Speed": _speed(report.timing) if report.timing else ["not measured"],
        **_sizes(report.before, report.after),
        "Precision": _precision(report.precision) if report.precision else [],
        "Rewrites": _first([_rewrite(rule) for rule in rewrites]) or ["none"],
        "Chosen": _first([_choice(choice) for choice in kept]),
        "Rolled back": [_refusal(refusal) for refusal in report.rolled_back],
        "Near misses": _first([_refusal(refusal) for refusal in report.near_misses]),
        "Notes": report.notes,
    }
    return "\n".join(
        f"{'' if n else title:<13}{printable(line)}"
        for title, lines in sections.items()
        for n, line in enumerate(lines)
    )


def _sizes(before: ModelSummary, after: ModelSummary) -> dict[str, list[str]]:
    if after.index_operations is None:
        return {
            "Nodes": [f"{before.nodes:,} -> {after.nodes:,}"],
            "Weights": [f"{_size(before.weight_bytes)} -> {_size(after.weight_bytes)}"],
        }
    sizes = {"Indices": [f"{before.index_operations:,} -> {after.index_operations:,} operations"]}
    if before.buffer_bytes is not None and after.buffer_bytes is not None:
        memory = f"{_size(before.buffer_bytes)} -> {_size(after.buffer_bytes)}"
        sizes["Buffers"] = [f"{before.buffers} -> {after.buffers}, {memory}"]
    return sizes


def _precision(precision: Precision) -> list[str]:
    point = next(point for point in precision.points if point.chosen)
    variants = Counter(layer.variant or "float32" for layer in precision.layers)
    layers = "; ".join(f"{variant} ({count})" for variant, count in variants.most_common())
    if not point.layers:  # The result is exact.
        return [layers] if variants else []
    closeness = {
        "error expected below {:.2g}": point.expected_error,
        "top-1 agreement {:.1%}": point.agreement,
        "cosine similarity {:.4f}": point.cosine,
    }
    return [layers, ", ".join(text.format(value) for text, value in closeness.items() if value)]


def _rewrite(rule: AppliedRule) -> str:
    return f"{rule.rule} ({rule.count})" + ", which changes the results" * rule.changes_results


def _speed(timing: Timing) -> list[str]:
    speedup, host = timing.speedup, timing.host
    verdict = {
        "faster": f"{speedup.ratio:.2f}x faster",
        "slower": f"slower, at {speedup.ratio:.2f}x the speed",
    }.get(speedup.verdict, speedup.verdict)
    where = f"threads: {host.threads}" if host.device == "cpu" else f"through {host.device}"
    return [
        f"{verdict} (95% interval {speedup.low:.2f}x to {speedup.high:.2f}x)",
        f"median {timing.before.median_ms:.4g} ms -> {timing.after.median_ms:.4g} ms "
        f"on {host.processor}, {where}",
        *_fallback("before", timing.before),
        *_fallback("after", timing.after),
    ]


def _fallback(when: str, measured: Measurement) -> list[str]:
    if measured.gpu_nodes is None:
        return []
    counts = Counter({operator: len(names) for operator, names in measured.cpu_nodes.items()})
    share = f"{counts.total()} of {counts.total() + measured.gpu_nodes}"
    operators = [f"{operator} ({count})" for operator, count in counts.most_common()]
    listed = f": {', '.join(_first(operators))}" if operators else ""
    return [f"{when}, {share if measured.gpu_nodes else 'all'} nodes fell back to the CPU{listed}"]


def _choice(choice: Choice) -> str:
    gain = f"saves {choice.saved_ms:.3g} ms"
    return f"{choice.rule}, {choice.chosen} ({choice.count}): {gain} on {choice.region}"


def _refusal(refusal: Refusal) -> str:
    place = f", at {refusal.at[0]}" if refusal.at else ""
    return f"{refusal.rule} ({refusal.count}{place}): {refusal.reason}"


def _first(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    shown = lines[: _MOST_LINES - 1]
    return [*shown, f"and {len(lines) - len(shown)} more, which --report lists"]


def _size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
