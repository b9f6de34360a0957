"""Under every method, what is not prose stays byte for byte."""

import pytest

import raytst
from raytst.text.edits import Splice, apply_edits, render
from raytst.text.prose import prose_tokens
from tests import toys

BAD = "The waiter was rude."
SPANS = [
    "{awful}",
    "{{ rude.name }}",
    "%(slow)s",
    "$TERRIBLE",
    "`run --slow awful`",
    "[the menu](docs/awful/cold.md)",
    '<p class="awful">',
    "/srv/awful/slow.log",
    r"C:\awful\slow.txt",
    "order.slow()",
    "--awful",
    "cold_soup",
]
AROUND = [
    "1. {}",
    "- [ ] {}",
    "> {}",
    "## {}",
    "{}\n\n```\nraise awful, slow\n```",
    "{}\n\n    the soup was awful",
    "| 1 | 2 |\n|---|---|\n| {} | 3 |",
    "{}\n\n* * *\n",
]


@pytest.fixture(scope="module", params=toys.WORD_METHODS)
def rewrite(request, models):
    rewriter = raytst.load(models(request.param))
    return lambda text, **options: rewriter.transfer(text, "positive", **options)[0]


@pytest.mark.parametrize("span", SPANS)
def test_code_stays(rewrite, span):
    assert span in rewrite(f"The waiter was rude at {span}", strength=1).text
    assert rewrite(f"{BAD} {span}").text.startswith(rewrite(BAD).text)


@pytest.mark.parametrize("pattern", AROUND)
def test_markdown_keeps_its_structure(rewrite, pattern):
    assert rewrite(pattern.format(BAD)).text == pattern.format(rewrite(BAD).text) != BAD


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("The soup was\nawful on monday.", "The soup was awful on monday."),
        ("The soup at approx. lunch was awful.", "The soup at approx lunch was awful."),
    ],
)
def test_a_wrapped_line_or_an_abbreviation_ends_no_sentence(rewrite, text, twin):
    result = rewrite(text).text
    assert result.replace("\n", " ").replace("approx.", "approx") == rewrite(twin).text
    assert (result.count("\n"), result.count(".")) == (text.count("\n"), text.count("."))


@pytest.mark.parametrize("word", ["terrrible", "terrble", "aw*ul", "a***l", "awfuuul"])
def test_a_misspelt_style_word_that_stays_is_no_success(rewrite, word):
    result = rewrite(f"The soup was cold and the service was {word}.")
    assert word in result.text
    assert result.status == "failed"


@pytest.mark.parametrize(("word", "expected"), [("KÖTÜ", "İYİ"), ("Kötü", "İyi")])
def test_turkish_capitals(word, expected):
    edits = render(word, prose_tokens(word), [Splice(0, 1, ("iyi",))], set(), dotted_i=True)
    assert apply_edits(word, edits) == expected
