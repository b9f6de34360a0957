"""The public corpora that can be asked for by name, downloaded once and checked."""

import hashlib
import http.client
import itertools
import shutil
import urllib.request
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from raytst.console import note, progress_bars
from raytst.corpus.sources import Options
from raytst.errors import UserError
from raytst.storage import Location, cache_folder

_GITHUB = "https://raw.githubusercontent.com"
_LI = f"{_GITHUB}/lijuncen/Sentiment-and-Style-Transfer/14a48fa3f49a5d0020083830901037a4640deab4"
_DAI = f"{_GITHUB}/fastnlp/style-transformer/5105cb58da8d121d1177d5a5ea38f7402df2b02b"
_STYLES = ("negative", "positive")


@dataclass(frozen=True)
class Named:
    credit: str
    base: str
    files: dict[str, str]  # each file's git blob id, or its SHA-256
    arrange: Callable[[Path, Path], None]  # from the downloads to a corpus folder
    options: Options = field(default_factory=Options)


def _arrange_li(downloads: Path, folder: Path) -> None:
    """The test set is the references' own sources: Amazon's test files are in another order."""
    for index, style in enumerate(_STYLES):
        for split in ("train", "dev"):
            shutil.copy(downloads / f"sentiment.{split}.{index}", folder / f"{split}.{style}")
        lines = (downloads / f"reference.{index}").read_bytes().splitlines()
        pairs = [line.partition(b"\t") for line in lines if line.strip()]
        (folder / f"test.{style}").write_bytes(b"".join(pair[0] + b"\n" for pair in pairs))
        (folder / f"reference0.{style}").write_bytes(b"".join(pair[2] + b"\n" for pair in pairs))


def _arrange_imdb(downloads: Path, folder: Path) -> None:
    for split, style in itertools.product(("train", "dev", "test"), _STYLES):
        shutil.copy(downloads / f"{split}.{style[:3]}", folder / f"{split}.{style}")


def _arrange_snli(downloads: Path, folder: Path) -> None:
    with zipfile.ZipFile(downloads / "snli_1.0.zip") as archive:
        for split in ("train", "dev", "test"):
            with (
                archive.open(f"snli_1.0/snli_1.0_{split}.jsonl") as member,
                (folder / f"{split}.jsonl").open("wb") as file,
            ):
                shutil.copyfileobj(member, file)


NAMED = {
    "yelp": Named(
        "Yelp reviews with human rewrites: Li, Jia, He and Liang 2018, CC BY-SA 4.0",
        f"{_LI}/data/yelp",
        {
            "sentiment.train.0": "e99b47df0b0ff84de07ea931769a2b5bb3325ac1",
            "sentiment.train.1": "3e8e85b9d6b0b50f26541674d280fbd7c88ee2f8",
            "sentiment.dev.0": "6a3b1edc58b7af4ccf8f1ebb524ae11c4d683ce5",
            "sentiment.dev.1": "42b3eb75504547c985b3dcfecace0729ab272ace",
            "reference.0": "401cf00e34277ccc37f2449e23e60d346b46f6e1",
            "reference.1": "7969ad0b5fbc22b8609fc8e0dd4bebf70fcb8976",
        },
        _arrange_li,
    ),
    "amazon": Named(
        "Amazon reviews with human rewrites: Li, Jia, He and Liang 2018, for research only",
        f"{_LI}/data/amazon",
        {
            "sentiment.train.0": "fb85465678d4d1a9c02ec2107813c77bf290ffc9",
            "sentiment.train.1": "716a1737620c68250f19c31ae80195561c55a24f",
            "sentiment.dev.0": "eee39d0f988caf3a0ef4379c2cbed3bb229f3fb1",
            "sentiment.dev.1": "b380e60b982716ef8cec8ab3e6e233583c9fe8af",
            "reference.0": "d3639e5331a673f746a6ffe9f0deccc1e95cc6bd",
            "reference.1": "7e0f0ab8a3bfdd2079fd7c14929723ec2d2964c7",
        },
        _arrange_li,
    ),
    "imdb": Named(
        "IMDb sentences: Dai, Liang, Qiu and Huang 2019, no licence stated",
        f"{_DAI}/data/imdb",
        {
            "train.neg": "08fd92ff5ee8c0d6d9ce8d65939ffd7044aa1889",
            "train.pos": "6e4d13721a8f531d8c08dac31d60b25d5d2ade34",
            "dev.neg": "21e095a44445ea2f24bd002abfc722337090db0c",
            "dev.pos": "7aefdfa407ee778ac323e50a423810cb855fe4ec",
            "test.neg": "aab44205b066bf0dd587d191b74170e9829af794",
            "test.pos": "2dd191ab2e7f7d9c4d122a77cffa79c26cf977ad",
        },
        _arrange_imdb,
    ),
    "snli": Named(
        "SNLI: Bowman, Angeli, Potts and Manning 2015, CC BY-SA 4.0",
        "https://nlp.stanford.edu/projects/snli",
        {"snli_1.0.zip": "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e"},
        _arrange_snli,
        Options(
            "sentence1+sentence2",
            "gold_label",
            styles={"contradiction": ["contradiction"], "entailment": ["entailment"]},
        ),
    ),
}


def fetch(name: str, options: Options) -> tuple[Location, Options]:
    """The corpus's folder in the cache, and the user's options over the corpus's own."""
    named = NAMED[name]
    folder = Location.of(cache_folder() / "corpora" / name)
    note(named.credit)
    if not folder.exists():
        downloads = cache_folder() / "downloads" / name
        for file, checksum in named.files.items():
            if not (downloads / file).exists():
                _download(named, file, downloads)
            elif not _matches(downloads / file, checksum):
                raise UserError(
                    f"{downloads / file}: has the wrong checksum. Delete or replace it."
                )
        with folder.staged(shared=True) as draft:
            draft.mkdir()
            named.arrange(downloads, draft)

    text = options.text_column
    if text is None and named.options.text_column:
        parts = named.options.text_column.split("+")
        text = "+".join(part for part in parts if part != options.context_column)
    return folder, replace(
        options,
        text_column=text,
        style_column=options.style_column or named.options.style_column,
        styles=options.styles or named.options.styles,
    )


def _download(named: Named, file: str, downloads: Path) -> None:
    url = f"{named.base}/{file}"
    with Location.of(downloads / file).staged() as draft, progress_bars() as show:
        try:
            with urllib.request.urlopen(url, timeout=30) as response, draft.open("wb") as sink:
                size = int(response.headers.get("Content-Length") or 0)
                while chunk := response.read(1 << 18):
                    sink.write(chunk)
                    show(f"download {file}", sink.tell(), max(size, sink.tell()))
        except (OSError, http.client.HTTPException) as error:
            wanted = [name for name in named.files if not (downloads / name).exists()]
            raise UserError(
                f"cannot download {url} ({error}).\nOffline, put these files in {downloads}:\n"
                + "\n".join(f"  {named.base}/{name}" for name in wanted)
            ) from error
        if not _matches(draft, named.files[file]):
            raise UserError(f"{url}: arrived with the wrong checksum. Try again.")


def _matches(file: Path, checksum: str) -> bool:
    blob = hashlib.sha1(b"blob %d\0" % file.stat().st_size, usedforsecurity=False)
    with file.open("rb") as stream:
        hasher = hashlib.sha256() if len(checksum) == 64 else blob
        return hashlib.file_digest(stream, lambda: hasher).hexdigest() == checksum
