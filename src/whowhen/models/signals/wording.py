"""Everyday words by which any agent hedges, fails or concludes. No framework's phrase belongs here.

The lists are English. Those for assuming, failing, apologising and answering also have the commonest words of
German, French, Spanish, Portuguese, Chinese and Japanese.
"""

from whowhen.models.signals.words import worded

Phrases = frozenset[tuple[bytes, frozenset[bytes]]]  # each with its words, which are quicker to look for


def _words(text: str) -> frozenset[bytes]:
    return frozenset(worded(text).split())


def _phrases(text: str) -> Phrases:
    """Spell each phrase as it stands among a step's words, where "can't" is "can t"."""
    return frozenset((worded(phrase).strip(), _words(phrase)) for phrase in text.split(","))


FILLER = _words(
    "a about after all also an and any are as at be been before but by can could did do does each for from "
    "get give had has have here how i if in into is it its just let like ll may me more most my need no not "
    "now of on one only or other our out s should so some such t than that the their them then there "
    "these they this to up us use using ve was we were what when where which while who will with would you "
    "your"
)
ASSUMING = _words(
    "assume assumed assuming assumption suppose presumably hypothetical hypothetically simulate simulated "
    "simulating placeholder dummy mock pretend guess guessing hardcoded "
    "annehmen angenommen nehme vermute supposons supongo asumo suponiendo suponho assumo "
    "假设 假定 猜测 仮定 推測"
)
HEDGING = _words("probably likely perhaps possibly approximately roughly estimate estimated plausible")
FAILING = _words(
    "error exception traceback failed failure denied invalid forbidden timeout unavailable "
    "fehler fehlgeschlagen erreur échec échoué falló fallido erro falhou 错误 錯誤 失败 失敗 エラ"
)
UNABLE = _phrases(
    "unable to, could not, couldn t, cannot, can t, not able to, no access, not possible, failed to, "
    "kann ich nicht, kann nicht, ne peux pas, no puedo, não consigo, não posso, 无法, 無法, できません"
)
NOTHING = _phrases("no results, not found, no matching, no data, no matches, no such, nothing found")
REGRET = _words(
    "sorry apologize apologise apologies mistake oversight incorrect incorrectly wrong "
    "entschuldigung désolé disculpe disculpa desculpe 抱歉 し訳"
)
SETBACK = _phrases(
    "did not, didn t, does not, doesn t, not yet, no relevant, not relevant, try again, instead, still"
)
SUCCESS = _words("successfully succeeded completed confirmed verified done passed")
ANSWER = _words("answer antwort réponse respuesta resposta 答案 答え")
ASKING = _words("please")
FINDING = _words("fetch get list read show view search find query lookup look retrieve browse check load")
READING = _words("fetch get list read show view")
WRITING = _words(
    "add append apply book cancel change commit create delete deploy drop edit exchange insert modify move "
    "patch pay post purchase push put refund remove rename replace reserve return save send set submit "
    "update upload write"
)
