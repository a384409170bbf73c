import numpy as np
import pytest

from foldry import FoldryError, formats
from foldry.formats.samples import samples_by_function
from tests.engine.support import parse, weight


@pytest.fixture
def read(model, tmp_path):
    def read_saved(*unnamed, **arrays):
        np.savez(tmp_path / "s.npz", *unnamed, **arrays)
        return formats.read_samples(tmp_path / "s.npz", formats.read(model).model)

    return read_saved


def test_the_only_input_needs_no_name(read):
    np.testing.assert_equal(read(weight(2, 64)), [{"x": weight(2, 64)}])


def test_arrays_without_names_go_by_position(tmp_path):
    text = "g (float[1] b, float[2] a) => (float[2] y) { y = Add(a, b) }"
    np.savez(tmp_path / "s.npz", weight(1), weight(2))
    samples = formats.read_samples(tmp_path / "s.npz", formats.read(parse(text)).model)
    np.testing.assert_equal(samples, [{"b": weight(1), "a": weight(2)}])


def test_any_byte_order_and_layout_is_made_fit_for_the_runtime(read):
    [feeds] = read(x=np.asfortranarray(weight(2, 64)).astype(">f4"))
    assert feeds["x"].dtype.isnative
    assert feeds["x"].flags.c_contiguous
    np.testing.assert_array_equal(feeds["x"], weight(2, 64))


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"input": weight(2, 64)}, "lacks 'x' and has 'input'"),
        ({"x": np.zeros((2, 64))}, "as float64[2, 64], but the model expects float32[n, 64]"),
        ({"x": weight(2, 63)}, "Give an array of that shape"),
        ({"x": np.array([{}], object)}, "never unpickles"),
    ],
)
def test_samples_that_do_not_fit(read, arrays, complaint):
    with pytest.raises(FoldryError) as caught:
        read(**arrays)
    assert caught.value.code == "invalid-inputs"
    assert caught.value.message.startswith("'s.npz' ")
    assert complaint in caught.value.message


def test_a_file_that_is_no_npz(model, tmp_path):
    (tmp_path / "s.npz").write_text("1, 2, 3")
    with pytest.raises(FoldryError, match=r"numpy\.savez"):
        formats.read_samples(tmp_path / "s.npz", formats.read(model).model)


def test_mappings_with_text_and_without_the_inputs_that_have_defaults():
    text = "g (string[n] words, float gain = {1}) => (string[n] y) { y = Identity(words) }"
    samples = formats.read_samples([{"words": ["naïve"]}] * 2, formats.read(parse(text)).model)
    assert [feeds["words"].tolist() for feeds in samples] == [["naïve"]] * 2


def test_a_sample_that_fits_no_function_is_named_by_its_place(model):
    signature = formats.read(model).model.graph.inputs, ()
    with pytest.raises(FoldryError, match="Sample 2 has 'x'"):
        samples_by_function([{"x": weight(2, 64)}, {"x": weight(2)}], [signature] * 2)
