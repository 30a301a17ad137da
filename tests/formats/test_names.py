import pytest

from binloupe.formats.demangling import short_name


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("main", "main"),
        ("_Zombie", "_Zombie"),
        ("_ZNK5Shape4areaEv", "Shape::area"),
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int>>::push_back"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_ZN3foo3barEv.cold", "foo::bar.cold"),
        ("_ZN12_GLOBAL__N_13fooEPFviE", "(anonymous namespace)::foo"),
        ("_ZN3FooclEi", "Foo::operator()"),
        ("_ZN3FoolsEi", "Foo::operator<<"),
        ("_Znwm", "operator new"),
        ("_ZlsIiER3FooS1_T_", "operator<<<int>"),
        ("_ZTV3Foo", "vtable for Foo"),
        ("_ZThn8_N3Foo3barEv", "non-virtual thunk to Foo::bar"),
        ("_ZZ4mainE5count", "main::count"),
        ("?area@Shape@@QEBANXZ", "Shape::area"),
        ("?count@@3HA", "count"),
        ("??_7Foo@@6B@", "Foo::`vftable'"),
        ("??2@YAPEAX_K@Z", "operator new"),
        ("_ZN4core3fmt9Formatter3pad17h0123456789abcdefE", "core::fmt::Formatter::pad"),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        (
            "_ZN60_$LT$alloc..string..String$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE",
            "<alloc::string::String as core::fmt::Display>::fmt",
        ),
        (
            "_ZN4core3fmt3num50_$LT$impl$u20$core..fmt..Debug$u20$for$u20$i32$GT$3fmt17h0123456789abcdefE",
            "core::fmt::num::<impl core::fmt::Debug for i32>::fmt",
        ),
    ],
)
def test_short_name(raw, expected):
    assert short_name(raw) == expected


def test_rusts_escapes_are_undone_where_the_demangler_leaves_them(monkeypatch):
    raw = "_ZN4core3fmt3num50_$LT$impl$u20$core..fmt..Debug$u20$for$u20$i32$GT$3fmt17h0123456789abcdefE"
    expected = short_name(raw)
    # What pydemumble 0.0.1 gives, which is the only release for Python 3.11 on Windows.
    left = "core::fmt::num::_$LT$impl$u20$core..fmt..Debug$u20$for$u20$i32$GT$::fmt::h0123456789abcdef"
    monkeypatch.setattr("binloupe.formats.demangling.demangle", lambda _: left)
    assert short_name(raw) == expected
