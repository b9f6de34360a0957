"""Train `english` on a judge's verdicts on its own samples. This runs on Ray's workers.

The method is REINFORCE, with the mean reward of a source's samples as the baseline (Ahmadian et
al. 2024). A penalty on the KL divergence from the starting model, and the corpus's own pairs, keep
the generator from drifting to where the judge is blind.
"""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raytst import english
from raytst.methods.generative import network
from raytst.methods.generative.examples import PairBatch, PairExamples
from raytst.methods.generative.losses import pair_losses, surprises
from raytst.methods.generative.opening import standard_folder
from raytst.methods.generative.pairs import ENCODED, encoded
from raytst.methods.generative.prompts import Prompter
from raytst.methods.generative.spans import guarded
from raytst.model_folder import read_card
from raytst.networks import lora
from raytst.networks.batch import Batch, by_length
from raytst.quality.base import Case
from raytst.quality.facts import changes_a_fact
from raytst.quality.judge import is_copy
from raytst.quality.network import HEADS, Encoded, JudgeNetwork
from raytst.quality.profile import sigmoid
from raytst.stages.shards import write_shard
from raytst.storage import Location
from raytst.text.edits import apply_edits
from raytst.training.forking import forked
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Loss, Phase
from raytst.training.progress import ProgressFile

JUDGED, ADAPTER = "judged", "adapter"  # folders of the job
_SAMPLES = 8  # for each source
_KL_WEIGHT, _CORPUS_WEIGHT, _LEARNING_RATE = 0.01, 0.3, 1e-4
_COPY_REWARD = 0.5  # of the judge's: the sources were chosen as needing a rewrite
_MOST_TOKENS = 56  # of a prompt, since one long sample makes all the others wait
_PART_TOKENS = 8192  # that are padded together


class Source(NamedTuple):
    text: str
    to: str


class Sample(NamedTuple):
    """A rewrite as the judge reads it, and the share of the judge's chance that is its reward."""

    case: Case
    encoded: Encoded
    share: float


@dataclass(frozen=True)
class ReinforceJob:
    """Its folder gets a checkpoint, every sample with the judge's chances, and the adapter."""

    start: Location  # a model whose adapter is trained further
    judge: Location
    sources: Sequence[Source]
    folder: Location
    steps: int = 300
    batch_size: int = 192  # sources of each worker, and pairs of the corpus over all
    seed: int = 0

    @property
    def done(self) -> bool:
        return (self.folder / ADAPTER).exists()

    def run(self, device: torch.device, report: Callable[[dict[str, Any], bool], None]) -> None:
        with self.start.local() as start, self.judge.local() as folder:
            (generator, prompter), judge = _opened(start), JudgeNetwork.load(folder)
        with forked(lambda pair: encoded(pair | {"text": pair["source"]}, prompter)) as encode:
            pairs = [{"style": 0} | pair for pair in encode(english.pairs())]
        examples = PairExamples.from_table(pa.Table.from_pylist(pairs, ENCODED))
        with forked(partial(_prompt, prompter)) as encode:
            found = zip(self.sources, encode(self.sources), strict=True)
            prompts = [(source, ids) for source, ids in found if len(ids) <= _MOST_TOKENS]
        with forked(partial(_samples, prompter, judge)) as read:
            policy = _Policy(self, generator, judge, prompts, read).to(device)
            trained = [parameter for parameter in policy.parameters() if parameter.requires_grad]
            phase = Phase(
                "reinforcing", policy.losses, trained, self.steps, self.batch_size, _LEARNING_RATE,
                validations=0, weight_decay=0.0,
            )  # fmt: skip
            hooks = Hooks(progress=ProgressFile(self.folder, [phase]), report=report)
            loop = Loop(policy, examples, self.seed, hooks, self.folder / "checkpoint.safetensors")
            loop.fit([phase])
        if loop.rank == 0 and not self.done:
            with (self.folder / ADAPTER).staged() as draft:
                draft.mkdir()
                lora.save_adapter(lora.adapter_of(generator), draft)


def _opened(model: Path) -> tuple[Any, Prompter]:
    settings = read_card(Location.of(model))[1].settings
    with standard_folder(model, settings["base"]) as folder:
        generator, prompter = network.load(folder), Prompter.load(folder, natural_spacing=True)
    network.make_trainable(generator, settings["lora"], settings["lora_scale"])
    lora.unmerge(generator, lora.resumable(model, settings["lora"]))
    return generator, prompter


def _prompt(prompter: Prompter, source: Source) -> list[int]:
    return prompter.prompt_ids(source.to, guarded(source.text, prompter.spellable).shown)


def _samples(
    prompter: Prompter, judge: JudgeNetwork, written: tuple[Source, list[list[int]]]
) -> list[Sample]:
    """One for each rewrite, and last the source itself, from which a student learns what stays."""
    source, rewrites = written
    shown, found = guarded(source.text, prompter.spellable), []
    for text in [*(prompter.text(ids, shown.shown) for ids in rewrites), shown.shown]:
        edits = shown.edits(text)  # None if a name or a number was lost
        text = text if edits is None else apply_edits(source.text, edits)
        case = Case(source.text, text, source.to)
        if edits is None or changes_a_fact(case.source, case.rewrite):
            share = 0.0
        else:
            share = _COPY_REWARD if is_copy(case) else 1.0
        found.append(Sample(case, judge.encode(case), share))
    return found


class _Policy(torch.nn.Module):
    def __init__(
        self,
        job: ReinforceJob,
        generator: Any,
        judge: JudgeNetwork,
        prompts: list[tuple[Source, list[int]]],
        read: Callable[[Sequence[tuple[Source, list[list[int]]]]], list[list[Sample]]],
    ) -> None:
        super().__init__()
        self.job, self.prompts, self.read = job, prompts, read
        styles = Counter(source.to for source, _ in prompts)
        self.odds = torch.tensor([1 / styles[source.to] for source, _ in prompts])  # styles alike
        self.generator, self.judge = generator, judge
        self.reference = copy.deepcopy(generator).requires_grad_(False)

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """What a checkpoint needs."""
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    def load_state_dict(self, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        return super().load_state_dict(state_dict, strict=False)

    def losses(self, pairs: Batch) -> dict[str, Loss]:
        assert isinstance(pairs, PairBatch)
        if lora.autocasts_to_bfloat16(pairs.ids.device):
            for frozen in (self.generator, self.reference, self.judge.deberta):
                lora.freeze_in_bfloat16(frozen)
        drawn = torch.multinomial(self.odds, self.job.batch_size, replacement=True).tolist()
        sources, prompts = zip(*(self.prompts[row] for row in drawn), strict=True)
        written = self._write(prompts)
        rewards = self._rewards(sources, written).to(pairs.ids.device)

        # Equal samples are read once, and weighted by their share of their source's.
        rows = [(row, ids, n) for row, own in enumerate(written) for ids, n in own.items()]
        owner, counts = (torch.tensor([r[k] for r in rows], device=rewards.device) for k in (0, 2))
        weights, both = counts / _SAMPLES, [(prompts[row], ids) for row, ids, _ in rows]
        surprise = _surprises(self.generator, both)
        with torch.no_grad():
            divergence = _surprises(self.reference, both) - surprise
            returns = rewards - _KL_WEIGHT * divergence
            baselines = returns.new_zeros(len(prompts)).index_add(0, owner, weights * returns)
        advantages = weights * (returns - baselines[owner])
        corpus = pair_losses(self.generator, pairs, beta=0)["rewrite"]
        return {
            "policy": Loss((advantages * surprise).sum(), len(prompts)),
            "corpus": Loss(corpus.total, corpus.count, _CORPUS_WEIGHT),
            "reward": Loss((weights * rewards).sum(), len(prompts), weight=0),  # only logged
            "kl": Loss((weights * divergence).sum(), len(prompts), weight=0),
        }

    def _write(self, prompts: Sequence[list[int]]) -> list[Counter[tuple[int, ...]]]:
        """Each prompt's samples, up to and with their last token, and how often each was drawn."""
        generator, end = self.generator, self.generator.generation_config.eos_token_id
        kind, batch = network.architecture(generator.config), Batch.of(prompts).to(generator.device)
        sequences = generator.eval().generate(
            **kind.prompt_inputs(batch.ids, batch.real),
            do_sample=True,
            top_k=0,
            num_return_sequences=_SAMPLES,
            max_new_tokens=batch.ids.size(1) + 12,
        )
        torch.clear_autocast_cache()  # it holds the adapters without their gradients
        rows = kind.written(sequences, batch.ids).tolist()
        cut = [tuple(row[: row.index(end) + 1] if end in row else row) for row in rows]
        return [Counter(cut[first : first + _SAMPLES]) for first in range(0, len(cut), _SAMPLES)]

    def _rewards(
        self, sources: Sequence[Source], written: list[Counter[tuple[int, ...]]]
    ) -> Tensor:
        """The chance that each sample is usable. All are kept, for a smaller judge to learn."""
        groups = self.read(
            [(s, [*map(list, own)]) for s, own in zip(sources, written, strict=True)]
        )
        samples = [sample for group in groups for sample in group]
        features = self.judge.read([sample.encoded for sample in samples])
        chances = sigmoid(self.judge.logits(features))
        cases = dict(zip(Case._fields, zip(*(s.case for s in samples), strict=True), strict=True))
        table = pa.table(cases | dict(zip(HEADS, chances.T, strict=True)))
        write_shard(table, self.job.folder / JUDGED / f"{torch.initial_seed()}.parquet")
        rewards = chances[:, :3].prod(1) * [sample.share for sample in samples]
        copies = np.cumsum([len(group) for group in groups]) - 1
        return torch.tensor(np.delete(rewards, copies), dtype=torch.float32)


def _surprises(generator: Any, pairs: list[tuple[list[int], tuple[int, ...]]]) -> Tensor:
    """Minus the log-likelihood of each prompt's rewrite, taken in parts of similar length."""
    parts = list(by_length([len(rewrite) for _, rewrite in pairs], _PART_TOKENS))
    batches = (
        PairBatch.of_pairs(*zip(*(pairs[row] for row in part), strict=True)) for part in parts
    )
    found = torch.cat([surprises(generator, batch.to(generator.device)) for batch in batches])
    return found[np.argsort(np.concatenate(parts))]
