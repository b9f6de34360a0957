"""A synthetic corpus of reviews, generated from a small grammar."""

import random
from collections.abc import Iterator

from raytst.corpus.sources import CorpusFile, Row
from raytst.storage import Location

ROWS = 6000

# Each topic: its subjects, then what is said of them in negative and in positive reviews.
_TOPICS = [
    (
        "soup, pizza, steak, salad, curry, coffee, bread, pasta, dessert, burger, fish, omelette",
        "bland, cold, greasy, stale, burnt, soggy, awful",
        "tasty, fresh, delicious, perfect, superb, excellent",
    ),
    (
        "waiter, manager, driver, barista, receptionist, owner, mechanic, dentist, guide",
        "rude, careless, unhelpful, impatient, grumpy, awful",
        "friendly, attentive, helpful, patient, cheerful, excellent",
    ),
    (
        "room, lobby, terrace, kitchen, bathroom, pool, garden, bar",
        "dirty, noisy, cramped, gloomy, shabby",
        "spotless, quiet, spacious, bright, lovely",
    ),
    (
        "service, delivery, checkout, repair, refund, booking",
        "slow, late, chaotic, confusing, terrible",
        "fast, punctual, smooth, simple, great",
    ),
    (
        "battery, screen, keyboard, charger, kettle, camera, backpack, lamp",
        "flimsy, unreliable, useless, overpriced, terrible",
        "sturdy, reliable, handy, affordable, great",
    ),
]
_OPINIONS = {
    "felt": ("hated, disliked, regretted", "loved, liked, enjoyed"),
    "most": ("worst, poorest", "best, finest"),
    "ever": ("never", "definitely, gladly"),
    "mood": ("disappointed, annoyed, unhappy", "delighted, impressed, happy"),
}
_NEUTRAL = {
    "very": "very, really, quite, so, rather",
    "who": "we, my sister, our friends, my father, the kids, my colleague, our neighbours",
    "when": "on monday, last night, this morning, at lunch, on our second visit, in the evening",
    "place": "cafe, hotel, shop, restaurant, bakery, garage, clinic",
    "where": "in town, near the station, by the river, on this street, at the airport",
}
_SHAPES = [
    "the {a} was {is_a}.",
    "the {a} was {very} {is_a} {when}.",
    "the {a} was {is_a} and the {b} was {is_b}.",
    "{when}, the {a} at this {place} was {is_a}.",
    "{who} {felt} the {a} {when}.",
    "{who} {felt} the {a}, and the {b} was {very} {is_b}.",
    "this {place} has the {most} {a} {where}!",
    "{who} will {ever} return to the {place} {where}.",
    "{who} paid ${price} for the {a}, and it was {is_a}.",
    "{who} seemed {mood} with the {a} at the {place}.",
    "{who} found the {a} {very} {is_a} {when}.",
    "if you visit the {place} {where}, you will find the {a} {is_a}.",
]


def demo_rows(count: int = ROWS) -> Iterator[Row]:
    chance = random.Random(0)

    def pick(choices: str) -> str:
        return chance.choice(choices.split(", "))

    for index in range(count):
        side = index % 2
        slots = {name: pick(choices) for name, choices in _NEUTRAL.items()}
        slots |= {name: pick(choices[side]) for name, choices in _OPINIONS.items()}
        for name, topic in zip("ab", chance.sample(_TOPICS, 2), strict=True):
            slots |= {name: pick(topic[0]), f"is_{name}": pick(topic[1 + side])}
        text = chance.choice(_SHAPES).format(**slots, price=chance.randint(4, 90))
        yield Row(text[0].upper() + text[1:], ("negative", "positive")[side])


def demo_file() -> CorpusFile:
    return CorpusFile(Location("demo"), "synthetic reviews, from a small grammar", [demo_rows])
