from raytst import console


def test_a_log_shows_a_phase_that_is_too_slow_to_estimate(monkeypatch, capsys):
    monkeypatch.setattr(console, "_LOG_EVERY", -1)
    with console.progress_bars() as show:
        for done in (1, 2, 4):
            show("rewriting", done, 4)
    first, second = capsys.readouterr().err.splitlines()
    assert first == "rewriting: 25%"
    assert second.startswith("rewriting: 50%")


def test_a_log_never_repeats_a_line(monkeypatch, capsys):
    monkeypatch.setattr(console, "_LOG_EVERY", -1)
    with console.progress_bars() as show:
        for done in (500, 500, 501, 600, 600):
            show("training", done, 1000)
    lines = capsys.readouterr().err.splitlines()
    assert [line[:13] for line in lines] == ["training: 50%", "training: 60%"]
