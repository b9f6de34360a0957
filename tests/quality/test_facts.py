import pytest

from raytst.quality.facts import changes_a_fact


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        ("You owe $15.", "You owe us $150, I am afraid."),
        ("We ordered four coffees.", "We ordered two coffees."),
        ("It was dear.", "It cost $1,500."),
        ("It is due on Sept 3.", "It is due on Oct 3."),
        ("It is due on Sept 3.", "It is due on September 4."),
        ("It is $5k.", "It is $5."),
        ("It is $5k.", "It is $50,000."),
        ("It is 5 million.", "It is 5 billion."),
        ("We are 25.", "We are twenty six."),
        ("We are twenty five.", "We are twenty."),
        ("Set `x=1` now.", "Please set `x=2` now."),
        ("Ask them.", "Please ask @Bob."),
        ("It is $1,000.", "It is $10."),
        ("Bring one pizza.", "Please bring two pizzas."),
        ("Your money comes friday.", "Your money comes on Monday."),
        ("Pay up.", "Please pay within 30 days."),
        ("Come on Monday.", "Please come on Tuesday."),
        ("It is due on 3 March.", "It is due on 3 April."),
        ("Ask Priya about it.", "Please ask Maria about it."),
        ("See https://a.io/x", "Please see https://a.io/y"),
    ],
)
def test_a_changed_number_date_name_or_link_is_found(source, rewrite):
    assert changes_a_fact(source, rewrite)


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        ("we had 2 beers for $1,200.00", "We had two beers for $1200."),
        ("c u fri at 7", "I will see you on Friday at 7:00."),
        ("One star, never again.", "5 stars, back soon."),
        ("I give it 1/5 stars.", "I give it five stars."),
        ("i saw it on fb", "I saw it on Facebook."),
        ("It is $1,000.", "It costs $1000."),
        ("It is due on Sept 3.", "It is due on September 3."),
        ("Come on Thursday or in January.", "Come on Thurs or in Jan."),
        ("It is $5k.", "It is $5,000."),
        ("It is $1,500,000.", "It is $1.5m."),
        ("It is 2m, or 40k.", "It is two million, or 40 thousand."),
        ("I ran 5k in 30 minutes.", "I ran 5 kilometres in 30m."),
        ("We are 25, not 21 or 17.", "We are twenty five, not twenty-one or seventeen."),
        ("It is 2,350, not 100.", "It is two thousand three hundred and fifty, not a hundred."),
        ("It starts at seven thirty.", "It starts at 7:30."),
        ("Both of us went.", "The two of us went."),
        ("It opened in 1920, in the town of Leeds.", "It opened in Leeds in 1920."),
    ],
)
def test_another_spelling_of_a_fact_and_a_reviews_stars_are_no_change(source, rewrite):
    assert not changes_a_fact(source, rewrite)
