"""The Ray Data stages: tokenising, and attribution and masking in a pool of actors."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import ray.data

from raytst.cluster.nodes import own_device
from raytst.cluster.resources import Capacity
from raytst.runs import shards
from raytst.runs.annotate import Annotator
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.text.vocabulary import Vocabulary

_ROWS_AN_ACTOR = 40_000  # fewer are done before another actor has started


def read_shards(folder: Location) -> ray.data.Dataset:
    """One block a shard, in the shards' order."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    files = shards.shards_of(folder)
    # `read_parquet` would pack small files into one task, and leave the other CPUs idle.
    numbers = ray.data.range(len(files), override_num_blocks=len(files))
    return map_tables(numbers, shards.read_numbered, fn_args=[files])


def write_shards(dataset: ray.data.Dataset, folder: Location) -> None:
    dataset.write_parquet(folder.path, filesystem=folder.filesystem, try_create_dir=False)


def map_tables(dataset: ray.data.Dataset, function: Any, **options: Any) -> ray.data.Dataset:
    options.setdefault("batch_size", None)  # whole blocks
    return dataset.map_batches(function, batch_format="pyarrow", **options)


def tables_of(dataset: ray.data.Dataset) -> Iterable[pa.Table]:
    return dataset.iter_batches(batch_size=None, batch_format="pyarrow")


def actor_pool(capacity: Capacity, most: int, batch_size: int) -> dict[str, Any]:
    """Options for a pool that cannot starve the tasks that feed and drain it.

    Actors reserve half a CPU: with whole ones, a full pool leaves none to read or write with.
    """
    size = max(1, min(most, capacity.slots()))
    ready = max(1, min(size, capacity.slots(now=True)))
    return {
        "compute": ray.data.ActorPoolStrategy(min_size=1, max_size=size, initial_size=ready),
        "num_cpus": 0.5 if capacity.cpus > 1 else 0,
        "batch_size": batch_size,
        "num_gpus": min(1, capacity.gpus),
        "max_restarts": 0 if capacity.is_one_machine else -1,  # for nodes that are lost
    }


def tokenise(plan: Plan, folder: Location) -> dict[str, Any]:
    settings = plan.settings
    words = map_tables(
        read_shards(plan.run.rows.files), shards.to_words, fn_args=[settings.max_tokens]
    ).materialize()
    counts, tallies = shards.merge_counts(tables_of(map_tables(words, shards.count_words)))
    vocabulary = Vocabulary.from_counts(counts, settings.min_count, settings.max_words)
    write_shards(map_tables(words, shards.to_ids, fn_args=[vocabulary.words]), folder)
    (folder / "vocabulary.json").write_json(vocabulary.words)
    return tallies | {"words": len(vocabulary.words)}


class AttributionActor(Annotator):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, device=own_device())  # type: ignore[misc]


def annotate(
    plan: Plan, folder: Location, capacity: Capacity, actor: type[Annotator] = AttributionActor
) -> dict[str, Any]:
    tokens = map_tables(read_shards(plan.tokens.files), shards.only, fn_args=[plan.split])
    tokens = tokens.materialize()
    marked = map_tables(
        tokens,
        actor,
        fn_constructor_args=[plan.method, plan.settings, plan.classifier("marker").files],
        **actor_pool(capacity, -(-tokens.count() // _ROWS_AN_ACTOR), shards.SHARD_ROWS // 2),
    )
    write_shards(marked.materialize(), folder)
    return {}
