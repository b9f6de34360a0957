"""What a release shows to its users. The same code questions release 1 and this checkout."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import tempfile

import typer.main

import raytst
from raytst import cli
from raytst.serving.app import Service
from raytst.serving.config import ServeConfig
from raytst.serving.live import LiveModel
from raytst.storage import Location

METHODS = ("samlm", "racoln", "editor")
TEXTS = [
    "The soup was awful.",
    "we found the room dirty and the staff rude .",
    "The bread at Café Müller was BLAND!! It cost $12.50. The view was great.",
    "The zorblat was lovely, see https://a.io/x 😡",
    "",
]
OPTIONS = [
    {"to": "positive"},
    {"to": "negative"},
    {"to": "positive", "strength": 0},
    {"to": "positive", "strength": 1, "keep": ["dirty"], "context": "We had lunch."},
    {"to": "positive", "n_best": 3},
]


def answers(model):
    rewriter = raytst.load(model, device="cpu")
    return {
        "info": rewriter.info,
        "rewrites": [[r.to_dict() for r in rewriter.transfer(TEXTS, **o)] for o in OPTIONS],
        "masks": rewriter.mask(TEXTS),
    }


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        cli.main(list(map(str, arguments)))
    return out.getvalue()


def report(run):
    """The headings, the sampled edits and the number of figures."""
    with tempfile.TemporaryDirectory() as scratch:
        printed("report", run, "--output", f"{scratch}/report.html")
        page = Location.of(f"{scratch}/report.html").read_bytes().decode()
    return [re.findall(r"<(?:h2|ins|del)>([^<]*)", page), page.count("<img")]


def surface(corpus, model):
    """Every name that a program can rely on, one string each."""
    return sorted(
        {
            *_flags(typer.main.get_command(cli.app), "raytst"),
            *_python_names(),
            *_settings(),
            *_json_keys(corpus, model),
            *_routes(model),
        }
    )


def _flags(command, path):
    for parameter in command.params:
        yield from (f"{path} {name}" for name in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _flags(inner, f"{path} {name}")


def _python_names():
    members = {name: getattr(raytst, name) for name in raytst.__all__}
    for owner in ("Rewriter", "Rewrite", "Trained", "Edit"):
        public = (name for name in vars(members[owner]) if name[0] != "_")
        members |= {f"{owner}.{name}": getattr(members[owner], name) for name in public}
    for name, member in members.items():
        yield f"python {name}"
        if inspect.isroutine(member) or dataclasses.is_dataclass(member):
            for place, argument in enumerate(inspect.signature(member).parameters.values()):
                where = "keyword" if argument.kind == argument.KEYWORD_ONLY else place
                yield f"python {name}({argument.name}: {where})"


def _settings():
    for method in METHODS:
        for name in re.findall(r"^([a-z_]+)  ", printed("settings", method), re.MULTILINE):
            yield f"setting {method} {name}"
    yield from (f"limit {name}" for name in ServeConfig.model_fields)


def _json_keys(corpus, model):
    for command in (
        ["inspect", corpus, "--json"],
        ["inspect", corpus, "--rows"],
        ["transfer", model, "--to", "positive", "--json", "--n-best", 2, TEXTS[0]],
        ["mask", model, "--json", TEXTS[0]],
        ["evaluate", corpus, model, "--json"],
    ):
        yield from _keys(json.loads(printed(*command).splitlines()[0]), f"json {command[0]} ")


def _keys(value, path):
    for item in value if isinstance(value, list) else ():
        yield from _keys(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        if "/" not in key:  # a file's path
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")


def _routes(model):
    with tempfile.TemporaryDirectory() as spares:
        live = LiveModel(Location.of(model), Location.of(spares))
        app = Service(ServeConfig(model=str(model)), live, None, None).build()
    for route in app.routes:
        yield from (f"route {verb} {route.path}" for verb in route.methods)
    for name, schema in app.openapi()["components"]["schemas"].items():
        yield from (f"body {name}.{key}" for key in schema["properties"])
