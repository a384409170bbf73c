import pytest

from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options


def test_every_mistake_is_named_at_once():
    with pytest.raises(FoldryError, match=r"'rtol'.*'threads'.*did you mean 'skip'") as caught:
        Options.parse('{"skp": [], "threads": 0, "rtol": -1}')
    assert caught.value.code == "invalid-options"


def test_switches_can_be_written_positively():
    assert Options.parse({"verify": False, "benchmark": True}) == Options(no_verify=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"external_data": True, "single_file": True}, "neither --single-file"),
        ({"plan": {"lowered": {"a": "dynamic"}}}, "give its --max-error"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(FoldryError, match=message):
        Options.parse(options)
