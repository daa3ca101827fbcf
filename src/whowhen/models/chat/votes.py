"""One answer from several samples of a model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from whowhen.models.chat.judge import Answer
from whowhen.models.chat.questions import Question
from whowhen.strategies import MOST_CANDIDATES


def _mean_ranking(votes: Sequence[Answer], question: Question) -> Answer:
    """Average the samples' rankings. The result is that nothing went wrong only if most say so."""
    rankings = [vote for vote in votes if vote.candidates]
    if 2 * len(rankings) < len(votes):
        return min((vote for vote in votes if not vote.candidates), key=lambda vote: vote.failed is None)
    shares: dict[int, float] = defaultdict(float)
    for vote in rankings:
        for step, share in vote.candidates or ():
            shares[step] += share / len(rankings)
    best = tuple(sorted(shares.items(), key=lambda pair: -pair[1])[:MOST_CANDIDATES])
    option = best[0][0] - question.excerpt.start
    # A reason and a fault are about a sample's own first choice.
    backers = [vote for vote in rankings if vote.option == option]
    fault = next((kind for kind, _ in Counter(vote.fault for vote in backers).most_common()), "other")
    said = next((vote for vote in backers if vote.fault == fault), Answer(None))
    failed = any(vote.failed for vote in rankings) or None
    return replace(said, option=option, candidates=best, fault=fault, failed=failed)


def _majority(votes: Sequence[Answer], question: Question) -> Answer:
    """Return the commonest answer. A tie goes to the earlier sample."""
    counts = Counter(vote.option for vote in votes)
    winner = max(votes, key=lambda vote: counts[vote.option])
    shares = [counts[option] / len(votes) for option in range(len(question.options()))]
    return replace(winner, probabilities=shares)


def voted(samples: Sequence[Answer], question: Question) -> Answer:
    """Join several samples into one answer. A sample without a valid answer has no vote."""
    if len(samples) == 1:
        return samples[0]
    options = range(len(question.options()))
    votes = [own for own in samples if own.candidates == () or own.option in options]
    answer = (
        (_mean_ranking if question.kind == "rank" else _majority)(votes, question) if votes else samples[0]
    )
    written = [own.reply_tokens for own in samples if own.reply_tokens is not None]
    return replace(
        answer,
        tokens=sum(own.tokens for own in samples),
        reply_tokens=sum(written) if len(written) == len(samples) else None,
        shortened=any(own.shortened for own in samples),
    )
