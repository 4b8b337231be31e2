"""Users' text, made safe to show."""

from opconform.reports.text import first_unused, listed, one_line, visible


def test_what_a_terminal_would_obey_is_spelt_out_and_other_text_is_kept():
    assert visible("é\x1b[31m\u202e\udce9\n\t") == "é\\x1b[31m\\u202e\\udce9\n\t"
    assert one_line("a\r\nb\tc") == "a\\r\\nb c"


def test_a_long_list_is_cut_and_says_by_how_much():
    assert (listed("abc"), listed("abcde")) == ("a, b, c", "a, b, c and 2 more")


def test_a_name_that_is_taken_gets_the_first_free_number():
    assert (first_unused("a", "-", ["b"]), first_unused("a", "-", ["a.py", "a-2.py"], ".py")) == ("a", "a-3.py")
