"""raytst transfer, mask and serve."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from raytst import api
from raytst.cli import options as o
from raytst.console import printable
from raytst.errors import UserError

Texts = Annotated[
    list[str] | None,
    Argument(metavar="[TEXT]...", help="Without TEXT or --input, standard input is read."),
]
Input = Annotated[str | None, Option("--input", metavar="FILE", help="Lines of text, or a table.")]
Context = Annotated[str, Option(metavar="TEXT", help="Read beside every text, and never edited.")]
Teacher = Annotated[
    str | None,
    Option(metavar="URL", help="Send sentences that fall short to this OpenAI-compatible API."),
]
TeacherModel = Annotated[
    str | None, Option(metavar="NAME", help="The API's model. OPENAI_API_KEY is its key.")
]
MaxRequests = Annotated[
    int | None, Option(min=0, metavar="N", help="Send the teacher at most this many requests.")
]


@o.with_flags(o.TEXT_FLAGS)
def transfer(
    model: o.ModelArgument = "",
    texts: Texts = None,
    to: Annotated[
        str | None, Option(metavar="STYLE", help="The target. Default: the model's only one.")
    ] = None,
    input_: Input = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
    strength: o.Strength = None,
    keep: Annotated[
        list[str] | None, Option(metavar="WORD", help="A word or phrase never to change.")
    ] = None,
    n_best: Annotated[
        int, Option(metavar="N", help="With --json, add the next best rewrites as alternatives.")
    ] = 1,
    quality: Annotated[
        bool, Option("--quality", help="Show the judge's figures, and rank by them.")
    ] = False,
    min_quality: Annotated[
        float | None, Option(metavar="0..1", help="Withhold rewrites less likely to be usable.")
    ] = None,
    context: Context = "",
    teacher: Teacher = None,
    teacher_model: TeacherModel = None,
    max_requests: MaxRequests = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Run on this many Ray Data actors.")
    ] = None,
    address: o.Address = None,
    **flags: Any,
) -> None:
    """Rewrite text into a style."""
    from raytst.english import located
    from raytst.files.inputs import open_input
    from raytst.files.replacing import checked_output
    from raytst.files.transfer import Task, rewrite_here, write_results

    if n_best > 1 and not as_json:
        raise UserError("plain output has one rewrite for each input. Add --json to --n-best.")
    options = (to, strength, keep or (), n_best, quality, min_quality)
    task = Task(located(model), *options, teacher, teacher_model, max_requests)
    source = open_input(texts, input_, api.options_of(**flags), context)
    with checked_output(output, overwrite, source.file, as_json) as file:
        rewriter = task.load("cpu" if workers else None)
        if workers:
            from raytst.cluster.transfer import rewrite_on_ray

            with rewrite_on_ray(task, rewriter, source, file, workers, address) as results:
                write_results(task, source, results, file, as_json)
        else:
            write_results(task, source, rewrite_here(task, rewriter, source), file, as_json)


@o.with_flags(o.TEXT_FLAGS)
def mask(
    model: o.ModelArgument = "",
    texts: Texts = None,
    input_: Input = None,
    as_json: o.Json = False,
    context: Context = "",
    **flags: Any,
) -> None:
    """Show each token's attribution, and what is masked."""
    from raytst.files.inputs import open_input

    source = open_input(texts, input_, api.options_of(**flags), context)
    rewriter = api.load(model)
    for chunk in source.chunks():
        results = rewriter.mask([row.text for row in chunk], context=[row.context for row in chunk])
        if as_json:
            o.print_json_lines(results)
        for result in [] if as_json else results:
            print(printable(result["masked"]))
            for token in result["tokens"]:
                bar = "#" * round(20 * token["attribution"])
                flag = "masked" if token["masked"] else ""
                print(printable(f"  {token['attribution']:.3f} {bar:20} {flag:6} {token['text']}"))
        sys.stdout.flush()


def serve(
    model: o.ModelArgument = "",
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, metavar="PORT")] = 8000,
    min_replicas: Annotated[int, Option(min=1, metavar="N")] = 1,
    max_replicas: Annotated[
        int | None, Option(min=1, metavar="N", help="Default: --min-replicas.")
    ] = None,
    gpus: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="For each replica. Default: fits the cluster."),
    ] = None,
    teacher: Teacher = None,
    teacher_model: TeacherModel = None,
    max_requests: MaxRequests = None,
    sets: Annotated[
        list[str] | None,
        Option("--limit", metavar="KEY=VALUE", help="Change a limit. See docs/serving.md."),
    ] = None,
    address: o.Address = None,
) -> None:
    """Serve a model over HTTP, and follow its folder. RAYTST_API_KEY sets a key."""
    from raytst.serving.config import ServeConfig

    config = ServeConfig.checked(
        {
            "model": model,
            "min_replicas": min_replicas,
            "max_replicas": max_replicas,
            "gpus": gpus,
            "teacher": teacher,
            "teacher_model": teacher_model,
            "max_requests": max_requests,
            **o.overrides(sets),
        }
    )
    from raytst.cluster.serve import serve_forever

    serve_forever(config, host, port, address)
