import pytest

from symgraph.python.syntax import words


@pytest.mark.parametrize("word", sorted(words.LOADING_WORDS - {"exec"}))
def test_the_short_search_finds_every_word(word):
    assert words.seems_to_load(f"def f():\n    {word}()".encode())
    assert not words.seems_to_load(f"def f():\n    {word[:3]}()".encode())
