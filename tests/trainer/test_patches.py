"""Each patch still takes effect. Those of the strategy are run by every test on several hosts."""

import pytest

from hubtune.patches import require


def test_slices_are_updated_without_xla(forks):
    used = forks.call("tests.trainer.patches_in_fork:operations_of_a_slice_update")
    assert "TensorStridedSliceUpdate" in used
    assert "XlaDynamicUpdateSlice" not in used


def test_keras_uses_a_layers_replaced_call_and_config(forks):
    assert forks.call("tests.trainer.patches_in_fork:changed_layer") == [1, "fixed"]


@pytest.mark.parametrize("expected", [("gone",), ("kept", "self", "another_name")])
def test_a_library_that_has_changed_is_noticed(expected):
    class Library:
        def kept(self, name): ...

    require(Library, "kept", "self", "name")
    with pytest.raises(ImportError, match=expected[0]):
        require(Library, *expected)
