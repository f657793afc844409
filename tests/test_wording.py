"""Lists and counts in messages."""

from posterity.wording import alternatives, counted, listed


def test_a_list_is_cut_only_where_that_shortens_it():
    lists = [listed("abcde"[:length], most=3) for length in range(6)]
    assert lists == ["nothing", "a", "a and b", "a, b and c", "a, b, c and d", "a, b, c and 2 more"]
    assert alternatives("abc") == "a, b or c"


def test_a_count_agrees_with_its_noun():
    assert [counted(count, "draw") for count in (0, 1, 4000)] == ["0 draws", "1 draw", "4,000 draws"]
    assert counted(2, "index", "indices") == "2 indices"
