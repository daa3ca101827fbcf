"""Everyday English by which any agent hedges, fails or concludes. No framework's phrase belongs here."""

Phrases = frozenset[tuple[bytes, frozenset[bytes]]]  # each with its words, which are quicker to look for


def _words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


def _phrases(text: str) -> Phrases:
    """Return the phrases as they stand in a step's spaced words, where "can't" is "can t"."""
    return frozenset((phrase.strip().encode(), _words(phrase)) for phrase in text.split(","))


FILLER = _words(
    "a about after all also an and any are as at be been before but by can could did do does each for from "
    "get give had has have here how i if in into is it its just let like ll may me more most my need no not "
    "now of on one only or other our out s should so some such t than that the their them then there "
    "these they this to up us use using ve was we were what when where which while who will with would you "
    "your"
)
ASSUMING = _words(
    "assume assumed assuming assumption suppose presumably hypothetical hypothetically simulate simulated "
    "simulating placeholder dummy mock pretend guess guessing hardcoded"
)
HEDGING = _words("probably likely perhaps possibly approximately roughly estimate estimated plausible")
FAILING = _words("error exception traceback failed failure denied invalid forbidden timeout unavailable")
UNABLE = _phrases(
    "unable to, could not, couldn t, cannot, can t, not able to, no access, not possible, failed to"
)
NOTHING = _phrases("no results, not found, no matching, no data, no matches, no such, nothing found")
REGRET = _words("sorry apologize apologise apologies mistake oversight incorrect incorrectly wrong")
SETBACK = _phrases(
    "did not, didn t, does not, doesn t, not yet, no relevant, not relevant, try again, instead, still"
)
SUCCESS = _words("successfully succeeded completed confirmed verified done passed")
ASKING = _words("please")
READING = _words("fetch get list read show view")
WRITING = _words(
    "add append apply book cancel change commit create delete deploy drop edit exchange insert modify move "
    "patch pay post purchase push put refund remove rename replace reserve return save send set submit "
    "update upload write"
)
