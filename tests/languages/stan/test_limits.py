"""Includes, the limits on size and nesting, and input that is not a program at all."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.errors import ModelError, Source
from posterity.files.text import read_source
from posterity.languages import stan
from posterity.languages.parsing import MAX_NESTING, MAX_SOURCE_CHARACTERS

NESTED = {
    "calls": lambda n: "model { print(" + "exp(" * n + "1" + ")" * n + "); }",
    "signs": lambda n: "model { print(" + "!" * n + "1); }",
    "products": lambda n: "model { print(2" + " * 2" * n + "); }",
    "sums": lambda n: "model { print(" + "1 + (" * n + "1" + ")" * n + "); }",
    "choices": lambda n: "model { print(" + "1 ? 1 : " * n + "1); }",
    "indices": lambda n: "data { array[1] int k; } model { print(" + "k[" * n + "1" + "]" * n + "); }",
    "tuples": lambda n: "model { print(" + "(" * n + "1" + ",)" * n + "); }",
    "types": lambda n: "data { " + "tuple(" * n + "real" + ",)" * n + " t; }",
    "braces": lambda n: "model " + "{" * n + "}" * n,
    "branches": lambda n: "model { " + "if (1) print(1); else " * n + "; }",
}


def read(text):
    return stan.read(Source("m.stan", text))


@pytest.mark.parametrize("kind", NESTED)
def test_nesting_is_read_up_to_the_limit_and_refused_beyond(kind):
    read(NESTED[kind](MAX_NESTING - 5))
    with pytest.raises(ModelError, match="nested too deeply"):
        read(NESTED[kind](3000))


def test_a_long_sum_is_not_deep():
    assert len(read("model { target += 0" + " + normal_lpdf(1 | 0, 1)" * 1000 + "; }").program.model) == 1001


def test_too_many_characters_or_dimensions_are_refused():
    with pytest.raises(ModelError, match="too long"):
        read(" " * (MAX_SOURCE_CHARACTERS + 1))
    with pytest.raises(ModelError, match="too many dimensions"):
        read("model { print(" + "{" * 20 + "1" + "}" * 20 + "); }")


def test_includes_are_found_from_the_including_file_and_kept(write, tmp_path):
    (tmp_path / "parts").mkdir()
    write("parts/sizes.stan", "int N;")
    write("values.stan", "vector[N] y;")
    write("parts/data.stan", '#include "sizes.stan"\n#include <values.stan> // beside the model')
    source = read_source(write("m.stan", "data {\n  #include parts/data.stan\n}"))
    definition = stan.read(source)
    assert definition.needs().required == ("N", "y")
    assert set(definition.includes) == {"parts/data.stan", "parts/sizes.stan", "values.stan"}
    assert stan.read(Source("elsewhere/m.stan", source.text), definition.includes).program == definition.program


def test_an_include_may_start_with_a_slash(write):
    part = write("part.stan", "data { int N; }")
    for path in ("/part.stan", part):
        assert stan.read(read_source(write("m.stan", f"#include {path}"))).needs().required == ("N",)


def test_stored_includes_never_fall_back_on_files(write):
    write("part.stan", "model { }")
    with pytest.raises(ModelError, match="not saved with the model"):
        stan.read(read_source(write("m.stan", "#include part.stan")), includes={})


def test_a_fault_in_an_included_file_names_that_file(write):
    part = write("part.stan", "\nreal x = y;")
    with pytest.raises(ModelError) as caught:
        stan.read(read_source(write("m.stan", "model {\n#include part.stan\n}")))
    assert str(caught.value).startswith(f"{part}:2:10: error:")


@pytest.mark.parametrize(
    ("includes", "words"),
    [
        ({"0": "#include 1", "1": "#include ./0"}, "includes itself"),
        ({str(n): f"#include {n + 1}" for n in range(100)}, "too many files"),
        ({str(n): f"#include {n + 1}\n" * 10 for n in range(10)} | {"10": ""}, "too many files"),
        ({"0": "#include 1\n" * 10, "1": " " * 1_000_000}, "too long"),
    ],
)
def test_runaway_includes_are_refused(includes, words):
    with pytest.raises(ModelError, match=words):
        stan.read(Source("m.stan", "#include 0"), includes)


@pytest.mark.parametrize("name", ["absent.stan", ".", "x" * 5000, "a\0b"], ids=["absent", "folder", "long", "null"])
def test_what_is_not_a_file_cannot_be_included(write, name):
    with pytest.raises(ModelError, match="cannot include"):
        stan.read(Source(str(write("m.stan", "")), f"#include {name}"))


VALID = """functions { tuple ( real , vector ) f ( vector v , data int n ) { return ( v [ n ] , v ) ; }
real g_lpdf ( real y , real m ) { return - square ( y - m ) ; } } data { int < lower = 0 > N ; matrix [ N , 2 ] X ; }
parameters { array [ N ] simplex [ 2 ] p ; real m ; }
model { vector [ 2 ] v = p [ 1 ] ; real a ; ( a , v ) = f ( v , 1 ) ;
for ( i in 1 : N ) if ( i > 1 && a < 2 ) X [ i , : ] ' ~ normal ( v .* v , 1 ) T [ 0 , ] ;
else target += g_lpdf ( a | m ) ;
print ( "a" , { 1 , 2i } , [ 1 , 2 ] , f ( v , 1 ) .1 ) ; }""".split()  # noqa: SIM905


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(VALID) - 1), st.sampled_from(["", *sorted(set(VALID))])), max_size=2))
def test_a_damaged_program_is_read_or_refused_cleanly(changes):
    words = list(VALID)
    for position, word in changes:
        words[position] = word
    try:
        read(" ".join(words))
    except ModelError as error:
        assert changes and error.span and error.cause and str(error)
