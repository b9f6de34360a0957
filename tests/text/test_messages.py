import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst.text.messages import body_and_frame
from raytst.text.prose import prose_tokens
from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.spacing import naturally_spaced, spaced_like


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ("Regards,\nSam", ""),
        ("Dear Ms Okoro,\nPay now.\nKind regards,\nSam Lee\nAcme Ltd.", "Pay now."),
        ("Fix it.\n\nOn 3 May, Ana wrote:\n> this is junk", "Fix it."),
        ("Hey idiot,\nfix it.", "Hey idiot, fix it."),
        ("No.\nThanks,\nSam\nPS: you are useless.", "No. PS: you are useless."),
        ("Thanks\nyou are an idiot", "you are an idiot"),
        ("Thanks for nothing.", "Thanks for nothing."),
        ("Thanks!\nSend me it now\nNo receipt, no refund", "Send me it now No receipt, no refund"),
        ("Hi Bob,\n\nThanks.\nThe food was awful\nSo rude", "The food was awful So rude"),
        ("Thanks!\nSEND IT NOW\nRegards,\nSam Lee\nHead of Sales", "SEND IT NOW"),
        ("Thanks,\nSam Lee\nHead of Sales", ""),
        ("No.\nThanks,\nSam\nP.S. Pay up\nOr else", "No. P.S. Pay up Or else"),
        ("Regards,\nSam\nPPS Hurry", "PPS Hurry"),
        ("No.\nBest,\nSam\n\n-----Original Message-----\nFrom: Al\n\nThis is junk.", "No."),
        ("No.\r\n\r\nFrom: Al\r\nSent: Monday\r\nTo: Sam\r\n\r\nThis is junk.\r\n", "No."),
        ("From: Al\nSent: Monday\nThis is junk.", "From: Al Sent: Monday This is junk."),
        ("Go.\nFrom: the top\nDo it again.", "Go. From: the top Do it again."),
        *((line, "") for line in ("> this is junk", "Yours sincerely,", "Kind regards", "Hi Al,")),
        *((line, line) for line in ("Thanks!", ">implying it works", "> 2 hours late", "Awful,")),
    ],
)
def test_only_the_frame_of_a_message_is_blanked(text, body):
    assert " ".join(body_and_frame(text)[0].split()) == body
    assert len(body_and_frame(text)[0]) == len(text)


def test_a_run_on_sentence_is_cut_between_clauses_and_loses_none():
    text = " and ".join(f"the dish{'x' * n} was cold" for n in range(12))
    parts = pieces(text, prose_tokens(text), 80, by_sentence=True, by_clause=True)
    assert " and ".join(text[part[0].start : part[-1].end] for part in parts) == text
    assert max(map(len, parts)) < 16


@pytest.mark.parametrize(
    "text", ["we did n't go , mr. li 's fault !", "i don 't care .", "It's fine."]
)
def test_spacing_goes_there_and_back(text):
    natural = naturally_spaced(text)
    assert not any(loose in natural for loose in (" n't", " '", " ,", " .", " !"))
    assert spaced_like(text, natural) == text


def test_a_generator_keeps_numbers_in_words_but_for_stars():
    text = "four coffees at twenty-two past six and five stars"
    kept = protected(text, prose_tokens(text), respells=True)
    assert {token.word for token in kept} == {"four", "twenty-two", "six"}


WORDS = st.lists(st.sampled_from("abc"), max_size=12)


@given(WORDS, st.lists(WORDS.filter(bool), max_size=4))
def test_every_occurrence_of_a_kept_phrase_is_protected(words, phrases):
    text = " ".join(words)
    tokens = prose_tokens(text)
    wanted = {
        token
        for phrase in phrases
        for start in range(len(words))
        if words[start : start + len(phrase)] == phrase
        for token in tokens[start : start + len(phrase)]
    }
    assert protected(text, tokens, [" ".join(phrase) for phrase in phrases]) == wanted
