"""Write a sheet for rating escalation, with a large model's published rewrites as the teacher.

    python benchmarks/escalation.py MODEL CORPUS REWRITES --to STYLE --out sheet.csv

REWRITES ends in the style of its sources, as gpt-4.negative does, and has a line for each of the
corpus's test sentences in that style. A server on loopback replays them. The sheet has the model
alone, the large model alone, and escalation at each bar. The shares sent are printed as JSON Lines.
"""

import argparse
import contextlib
import csv
import json
import os
import random
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from raytst.api import open_corpus
from raytst.evaluation.items import read_outputs, test_items
from raytst.rewriter import Rewrite, Rewriter
from raytst.rewriter.engine import Engine
from raytst.rewriter.escalation import Escalation, budget, falls_short, hidden
from raytst.rewriter.records import Request
from raytst.storage import Location
from raytst.synthetic.chat import Chat


@contextlib.contextmanager
def replaying(answers: dict[str, str]) -> Iterator[str]:
    """Yields the URL. A sentence with no published rewrite gets an empty answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            source = body["messages"][-1]["content"].partition("\n")[2]
            message = {"content": json.dumps({"rewrite": answers.get(source, "")})}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def by_sentence(engine: Engine, published: list[tuple[Request, str]]) -> dict[str, str]:
    """Each sentence as it is sent, and its rewrite with the same stand-ins.

    A text of several sentences is left out unless its rewrite has as many.
    """
    answers = {}
    for request, rewrite in published:
        ours = engine.sentences(request)
        theirs = [s.segment.text for s in engine.sentences(replace(request, text=rewrite))]
        if len(theirs := [rewrite] if len(ours) == 1 else theirs) == len(ours):
            for source, text in zip(map(hidden, ours), theirs, strict=True):
                answers[source.shown] = source.hide_in(text)
    return answers


def attempt_of(rewrite: Rewrite) -> Rewrite:
    """A bar also withholds. The attempt is rated, so that every system answers every source."""
    return (rewrite.alternatives or [rewrite])[0] if rewrite.status == "withheld" else rewrite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "rewrites"):
        parser.add_argument(name)
    parser.add_argument("--to", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--rows", type=int, default=150, help="a random sample of the sources")
    parser.add_argument("--bars", type=float, nargs="*", default=[0.6, 0.8], help="of min_quality")
    args = parser.parse_args()
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"

    corpus, engine = open_corpus(args.corpus), Engine.load(args.model)
    if not engine.judge:
        parser.error(f"{args.model} has no judge")
    style = args.rewrites.rpartition(".")[2]
    target = args.to if args.to in corpus.styles else next(s for s in corpus.styles if s != style)
    items = test_items(corpus, corpus.styles, style, target, [])
    lines = read_outputs(Location.of(args.rewrites), items)
    published = [(Request(i.text, args.to), line) for i, line in zip(items, lines, strict=True)]
    published = random.Random(0).sample(published, min(args.rows, len(published)))
    requests, answers = [request for request, _ in published], by_sentence(engine, published)
    engine.check(requests[0])

    rows = [("large model", r.text, r.to, line, 1, "teacher") for r, line in published]
    rows += [("model", r.source, r.to, r.text, 0, r.by) for r in engine.rewrite(requests)]
    with replaying(answers) as url:
        rewriter = Rewriter(engine, Escalation(Chat(url, "replay", ""), budget(None), threads=4))
        for bar in (None, *args.bars):
            system = f"escalation at {bar:g}" if bar else "escalation"
            attempts = rewriter.attempt([replace(r, min_quality=bar) for r in requests])
            short = [list(filter(falls_short, sentences)) for _, sentences in attempts]
            rewrites = map(attempt_of, rewriter.finish(attempts))
            rows += [
                (system, r.source, r.to, r.text, int(bool(own)), r.by)
                for r, own in zip(rewrites, short, strict=True)
            ]
            sent = round(sum(map(bool, short)) / len(short), 3)
            missing = sum(hidden(s).shown not in answers for own in short for s in own)
            print(json.dumps({"system": system, "sent": sent, "not_replayed": missing}), flush=True)
    with args.out.open("w", newline="", encoding="utf-8") as sink:
        csv.writer(sink).writerows([("system", "source", "to", "rewrite", "sent", "by"), *rows])


if __name__ == "__main__":
    main()
