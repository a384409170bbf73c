"""GPU jobs on software Vulkan. A driver is chosen once, so each runs in a process of its own."""

import subprocess
import sys
import time
from functools import partial
from statistics import median

import numpy as np
import pytest

import foldry
from foldry import FoldryError, formats, runtime
from foldry.checking import Checker
from foldry.isolation import IsolatedError, isolated
from foldry.timing import measure
from foldry.timing.host import describe_host
from foldry_cli.summary import summarize
from foldry_schemas.options import Options
from tests.engine.precision.nets import perceptron, samples
from tests.engine.support import parse, weight
from tests.vulkan import software_vulkan

ON_GPU = Options(device="webgpu")


def on_gpu(function, *arguments, **environment):
    return isolated(partial(function, *arguments), 120, software_vulkan() | environment)


def read(text, **weights):
    return formats.read(parse(text, **weights)).model


def job(text, weights):
    return foldry.optimize(parse(text, **weights), device="webgpu").report


def test_a_job_is_checked_and_timed_on_the_device_and_names_what_fell_back():
    # WebGPU has no 64-bit floats.
    text = """g (float[8, 64] x) => (float[8, 64] y) {
        a = MatMul(x, w)  b = Mul(a, half)
        [widen] c = Cast<to=11>(b)  [sine] d = Sin(c)  [narrow] y = Cast<to=1>(d)
    }"""
    report = on_gpu(job, text, {"w": weight(64, 64) / 8, "half": 0.5})
    assert report.check.verdict == "verified"
    assert "matches on webgpu too" in report.check.summary
    timing = report.timing
    assert timing.host.device == "webgpu"
    assert "llvmpipe" in timing.host.processor
    assert "software adapter" in timing.host.processor
    for measured in (timing.before, timing.after):
        assert measured.cpu_nodes == {"Cast": ["widen", "narrow"], "Sin": ["sine"]}
        assert measured.gpu_nodes >= 1
    assert "nodes fell back to the CPU: Cast (2), Sin (1)" in summarize(report, [])


ALL_ON_CPU = "g (double[4] x) => (double[4] y) { y = Sin(x) }"


def test_a_model_without_a_node_for_the_device_is_refused():
    with pytest.raises(IsolatedError, match="none of this model's nodes on webgpu"):
        on_gpu(job, ALL_ON_CPU, {})


def timed(text, feeds, scratch):
    return measure(read(text), read(text), feeds, ON_GPU, scratch)


def test_a_run_that_never_reaches_the_device_is_labelled_cpu(tmp_path):
    timing = on_gpu(timed, ALL_ON_CPU, {"x": np.ones(4)}, tmp_path)
    assert (timing.host.device, timing.after.gpu_nodes) == ("cpu", 0)


def seconds_left_after_the_call():
    """And the seconds of the call, for a product that keeps the device busy."""
    model = parse("g (float[768, 768] x) => (float[1] y) { p = MatMul(x, x)  y = ReduceMax(p) }")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    session = runtime.open_session(model.SerializeToString(), optimized=True, device="webgpu")
    call = runtime.bind_for_timing(session, {"x": weight(768, 768)}, "webgpu")
    other = runtime.ort.OrtValue.ortvalue_from_numpy(weight(1), "webgpu")
    rounds = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        returned = time.perf_counter()
        other.numpy()
        rounds.append((time.perf_counter() - returned, returned - start))
    return [median(column) for column in zip(*rounds, strict=True)]


def test_a_timed_call_waits_for_the_device():
    left, call = on_gpu(seconds_left_after_the_call)
    assert left < call


HEAD = "g (float[4] x) => (float[4] y)"
# The CPU computes the sine of any float. WebGPU promises it only from −π to π.
FAR_SINE = "far = Mul(x, huge)  wave = Sin(far)"


def verdicts(scratch):
    def check(original, candidate):
        models = [
            read(f"{HEAD} {{ {nodes} }}", huge=1e20, two=2.0) for nodes in (original, candidate)
        ]
        checker = Checker(models[0], [{"x": weight(4)}], ON_GPU, scratch)
        return checker.mismatch(models[1]) or checker.report().summary

    one = "other = Cos(far)  a = Mul(wave, wave)  b = Mul(other, other)  one = Add(a, b)"
    twice = f"{FAR_SINE}  y = Mul(wave, two)"
    return {
        "only the candidate": check("y = Identity(x)", f"{FAR_SINE}  {one}  y = Mul(x, one)"),
        "both": check(twice, f"{FAR_SINE}  y = Add(wave, wave)"),
        "both, and wrong": check(twice, f"{FAR_SINE}  y = Mul(wave, wave)"),
    }


def test_a_fault_of_the_device_is_excused_only_if_the_original_shares_it(tmp_path):
    said = on_gpu(verdicts, tmp_path)
    assert said["only the candidate"].startswith("On the GPU, output")
    assert said["both"].startswith("Matches the original")
    assert "The original goes wrong there as well" in said["both"]
    assert said["both, and wrong"].startswith("With the runtime's optimizations off")


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "0"}, "llvmpipe.* computes on the CPU"),
        ({"VK_ICD_FILENAMES": "no-such-driver.json"}, "Vulkan finds no GPU"),
    ],
)
def test_a_host_without_a_real_gpu_says_so(environment, complaint):
    with pytest.raises(IsolatedError, match=complaint):
        on_gpu(describe_host, "webgpu", 1, **environment)


def test_a_missing_provider_names_its_package_before_the_model_is_read():
    with pytest.raises(FoldryError, match=r"pip install 'onnxruntime-gpu"):
        foldry.optimize(parse(f"{HEAD} {{ y = Relu(undefined) }}"), device="cuda")


def test_importing_the_engine_loads_no_driver():
    code = """
import foldry, importlib, pkgutil, psutil
for module in pkgutil.walk_packages(foldry.__path__, "foldry."):
    if not module.name.startswith("foldry.foreign."):
        importlib.import_module(module.name)
print(*(each.path for each in psutil.Process().memory_maps()))
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], env=software_vulkan(), text=True)
    assert "onnxruntime" in loaded
    assert "libvulkan" not in loaded
    assert "providers_webgpu" not in loaded


def within_budget():
    from foldry.precision import search

    timed = search.savings
    # A software adapter gains nothing from float16, so pretend that the last layer does.
    search.savings = lambda *given: timed(*given) | {"h3": {"float16": 1.0}}
    feeds = samples(8, 512, count=4)
    return foldry.optimize(perceptron(), inputs=feeds, device="webgpu", max_error=0.1).report


def test_on_a_gpu_lower_precision_is_float16_where_the_values_fit():
    precision = on_gpu(within_budget).precision
    assert all("too large for float16" in layer.reason for layer in precision.layers[:2])
    assert all(1e-5 < point.error < 0.01 for point in precision.points[1:])
    assert precision.points[1].layers == 1
