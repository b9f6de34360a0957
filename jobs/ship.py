"""Put a rebuilt model into the package.

python jobs/ship.py english RUN    # after: raytst train english --out RUN
python jobs/ship.py preferences FILE.csv    # the table for its round of CPO
python jobs/ship.py judge RUN      # trains the judge in RUN first, or goes on with that
python jobs/ship.py judge-on RUN   # the same, for one epoch from the shipped judge
"""

import sys

from raytst import english
from raytst.cluster.pipeline import train_judge
from raytst.runs.shipping import ship_english, write_preferences
from raytst.storage import Location

match sys.argv[1:]:
    case ["english", run]:
        ship_english(Location.of(run), Location.of(english.MODEL))
    case ["preferences", file]:
        write_preferences(Location.of(file))
    case ["judge", run]:
        train_judge(Location.of(run)).copy_to(Location.of(english.JUDGE))
    case ["judge-on", run]:
        shipped = Location.of(english.JUDGE)
        train_judge(Location.of(run), epochs=1, start=shipped).copy_to(shipped)
    case _:
        sys.exit(__doc__)
