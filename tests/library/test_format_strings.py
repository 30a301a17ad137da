import pytest

from binloupe.library.effects import known
from binloupe.library.format_strings import conversions


@pytest.mark.parametrize(
    ("text", "scanning", "types"),
    [
        ("%d%% of %-*.*s", False, ["int", "int", "int", "char*"]),
        ("%zu %lld %Lf: %m", False, ["size_t", "long long", "long double"]),
        ("%*5s %hhx %ms %[^]%d] %f", True, ["char*", "char**", "char*", "float*"]),
    ],
)
def test_the_arguments_of_a_format(text, scanning, types):
    assert [kind for each in conversions(text) for kind in each.argument_types(scanning=scanning)] == types


def test_which_fields_copy_without_a_bound():
    assert known("__isoc99_scanf").risks_with("%*s %7s %ms %[a-z] %s").keys() == {1, 3, 4}
    assert known("sprintf").risks_with("%*d %.*s %20s").keys() == {1, 6}
