"""Each worker of a private Ray imports this first."""

from raytst.memory import collect_seldom

collect_seldom()
