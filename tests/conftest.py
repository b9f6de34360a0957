import contextlib
import json
import os
import shutil
from unittest import mock

import pytest
import torch
from hypothesis import HealthCheck, settings

import raytst
from raytst import cli
from raytst.model_folder import save_model
from raytst.storage import Location
from tests import toy_pairs, toys
from tests.synthetic.server import KEY

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """The judge is out of reach, so that only the tests that ask for it spend time on it."""
    os.environ["RAYTST_JUDGES"] = str(tmp_path_factory.mktemp("no-judge"))
    os.environ["RAYTST_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("RAY_ADDRESS", "RAYTST_API_KEY"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder of a toy model of a method, trained without Ray on first use."""
    root = tmp_path_factory.mktemp("models")

    def folder(method):
        if not (root / method).exists():
            save_model(toys.trained(method), {"joint": 1.0}, Location.of(root / method))
        return root / method

    return folder


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    return toys.write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return toys.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return toy_pairs.write_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return toy_pairs.write_table(tmp_path_factory.mktemp("pairs") / "pairs.csv", toy_pairs.PAIRS)


@pytest.fixture(scope="session")
def generator(base, pairs, tmp_path_factory):
    """The folder of a toy seq2seq run, from rude to polite."""
    out, settings = tmp_path_factory.mktemp("generator"), toy_pairs.QUICK | {"base": base}
    return toy_pairs.train(pairs, out, settings, pairs="rude,polite", to="polite")


@pytest.fixture
def api_key(monkeypatch):
    """What a client needs to reach the simulated API."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@contextlib.contextmanager
def judge_available():
    with mock.patch.dict(os.environ):
        del os.environ["RAYTST_JUDGES"]
        yield


@pytest.fixture
def with_judge():
    """The shipped judge, whose base is downloaded once."""
    with judge_available():
        yield


@pytest.fixture(scope="session")
def judged(models, toy_corpus, tmp_path_factory):
    """The folder of the toy SA-MLM, with the shipped judge."""
    out = tmp_path_factory.mktemp("judged") / "model"
    with judge_available():
        raytst.calibrate(models("samlm"), corpus=toy_corpus, out=out)
    return out


@pytest.fixture(scope="session")
def english():
    with judge_available():
        return raytst.load("english", device="cpu")


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and check its exit status."""

    class Result(str):
        @property
        def json(self):
            return [json.loads(line) for line in self.splitlines()]

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_:
            cli.main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert (exit_.value.code or 0) == status, err
        result = Result(out)
        result.errors = err
        return result

    return run


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync no-proxy-server"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("isolated"):
        psutil = pytest.importorskip("psutil")
        interfaces = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
        if interfaces != ["lo"]:
            pytest.skip("needs a network of loopback alone: run it under tests/isolated")
