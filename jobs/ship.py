"""Rebuild the models in the package. Each step resumes, and wants a GPU.

python jobs/ship.py english RUN    # after: raytst train english --out RUN
python jobs/ship.py teacher RUN    # the large judge, which is not shipped
python jobs/ship.py reinforce RUN TEACHER_RUN [PARADETOX.csv]
python jobs/ship.py judge RUN REINFORCE_RUN...    # the shipped judge learns from their samples
"""

import sys

from raytst import english
from raytst.cluster.shipping import reinforce, train_judge
from raytst.networks.hub import folder_of
from raytst.quality.shipped import base_folder
from raytst.runs.reinforcing import JUDGED
from raytst.runs.shipping import reinforcing_sources, ship_adapter, ship_english
from raytst.storage import Location

MODEL, JUDGE = Location.of(english.MODEL), Location.of(english.JUDGE)
TEACHER = "cross-encoder/nli-deberta-v3-large"
STUDENT = {"epochs": 1, "batch_size": 512, "learning_rate": 1e-3, "rank": 64}

match sys.argv[1:2], [*map(Location.of, sys.argv[2:])]:
    case ["english"], [run]:
        ship_english(run, MODEL)
    case ["teacher"], [run]:
        train_judge(Location.of(folder_of(TEACHER)), run)
    case ["reinforce"], [run, teacher, *paradetox]:
        sources = reinforcing_sources(*paradetox)
        ship_adapter(reinforce(MODEL, teacher, run, sources=sources), MODEL)
    case ["judge"], [run, *reinforced]:
        distilled = [each / JUDGED for each in reinforced]
        train_judge(base_folder(), run, distilled=distilled, **STUDENT).copy_to(JUDGE)
    case _:
        sys.exit(__doc__)
