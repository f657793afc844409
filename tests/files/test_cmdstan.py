"""CmdStan's CSV after a spreadsheet has saved it again."""

import pytest

from posterity.errors import DataError
from posterity.files.cmdstan import read_chain

CHAIN = "# method = sample\nlp__,b.1\n-1.5,0.25\n-2,3\n"


@pytest.mark.parametrize(
    "text",
    [
        CHAIN.replace(",", "\t"),
        CHAIN.replace(",", ";"),
        CHAIN.replace(",", " , "),
        CHAIN.replace("\n", ",,\n"),
        "Run 7\n\nLP__,b.1,remark\n−1.5,0.25,\n-2,3,fine\n",
        "# method = sample;\nlp__;b.1\n-1,5;0,25\n;\n-2;3\n",
    ],
)
def test_other_separators_read_alike(text, write):
    names, draws = read_chain(write("chain.csv", text))
    assert names == [("lp__", ()), ("b", (1,))]
    assert draws.tolist() == [[-1.5, 0.25], [-2, 3]]


@pytest.mark.parametrize("text", [CHAIN.replace("-1.5", "#NAME?"), "#\nlp__;b\n-1,5;1.250\n"])
def test_a_spoilt_row_is_refused_and_not_skipped(text, write):
    with pytest.raises(DataError, match="row 3"):
        read_chain(write("chain.csv", text))
