from raytst import console


def test_a_log_shows_a_phase_that_is_too_slow_to_estimate(monkeypatch, capsys):
    monkeypatch.setattr(console, "_LOG_EVERY", -1)
    with console.progress_bars() as show:
        for done in (1, 2, 4):
            show("rewriting", done, 4)
    first, second = capsys.readouterr().err.splitlines()
    assert first == "rewriting: 25%"
    assert second.startswith("rewriting: 50%")
