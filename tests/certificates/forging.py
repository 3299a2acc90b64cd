"""What the tests of certificates share: checking some, and proving whatever the checker lets through."""

import json

from monocf.certificates import checker


def holds(certificate, model):
    try:
        checker.check(certificate, model)
    except checker.Rejected:
        return False
    return True


def space_of(certificate, model):
    return checker.Space(checker.Claim(certificate, model), certificate)


def halving_proof(certificate, model):
    """Halve each box until the checker rules it out. A point that it does not rule out gets the step None."""
    space = space_of(certificate, model)
    steps, boxes = [], [space.whole]
    while boxes:
        box = space.claim.trimmed(boxes.pop())
        if box is None or space.rules_out(box, "score"):
            steps.append("score")
        elif all(low == high for low, high in box):
            steps.append(None)
        else:
            at = max(range(len(box)), key=lambda at: box[at][1] - box[at][0])
            middle = (sum(box[at]) + 1) // 2
            steps.append([at, middle])
            boxes += [checker.part_of(box, at, middle, box[at][1]), checker.part_of(box, at, box[at][0], middle - 1)]
    return steps


def can_be_proved(certificate, model):
    """Whether a fresh proof, made for the claim as it now stands, gets past the checker."""
    try:
        proof = halving_proof(certificate, model)
    except checker.Rejected:
        return False
    return None not in proof and holds(certificate | {"proof": proof}, model)


def without_answer(certificate):
    return {name: value for name, value in certificate.items() if name != "answer"}


def report(folder, model, *certificates, terms=None, scores=None):
    """Whether all hold, and what `verify` prints."""
    paths, lines = [folder / f"{at}.json" for at in range(len(certificates))], []
    for path, certificate in zip(paths, certificates, strict=True):
        path.write_bytes(certificate if isinstance(certificate, bytes) else json.dumps(certificate).encode())
    held = checker.verify(list(map(str, paths)), str(model), terms, lines.append, scores=scores and str(scores))
    return held, "\n".join(lines)
