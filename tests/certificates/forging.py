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
    boxes = [space.whole]
    while boxes:
        box = space.claim.trimmed(boxes.pop())
        if box is None or space.rules_out(box, "score"):
            yield "score"
        elif all(low == high for low, high in box):
            yield None
        else:
            at = max(range(len(box)), key=lambda at: box[at][1] - box[at][0])
            middle = (sum(box[at]) + 1) // 2
            yield [at, middle]
            boxes += [checker.part_of(box, at, middle, box[at][1]), checker.part_of(box, at, box[at][0], middle - 1)]


def can_be_proved(certificate, model):
    """Whether a fresh proof, made for the claim as it now stands, gets past the checker."""
    proof = []
    try:
        for step in halving_proof(certificate, model):
            if step is None:
                return False
            proof.append(step)
    except checker.Rejected:
        return False
    return holds(certificate | {"proof": proof}, model)


def without_answer(certificate):
    return {name: value for name, value in certificate.items() if name != "answer"}


def report(folder, model, *certificates, terms=None, scores=None):
    """Whether all hold, and what `verify` prints."""
    paths, lines = [folder / f"{at}.json" for at in range(len(certificates))], []
    for path, certificate in zip(paths, certificates, strict=True):
        path.write_bytes(certificate if isinstance(certificate, bytes) else json.dumps(certificate).encode())
    held = checker.verify(list(map(str, paths)), str(model), terms, lines.append, scores=scores and str(scores))
    return held, "\n".join(lines)


def assert_certified(explainer, rows, recorded, folder):
    """`recorded` is a table of rows with the model's own outputs."""
    (certificates := explainer.certify(rows)).save_model(file := folder / "model")
    results = [x for x in certificates if x.status != "already"]
    assert [x.message for x in results if not x.text] == []
    assert any(x.status == "found" for x in results)
    scores = folder / "scores.csv" if file.read_bytes().startswith(b'{"format":"monocf graph') else None
    recorded.to_csv(folder / "scores.csv", index=False)
    held, printed = report(folder, file, *(json.loads(x.text) for x in results), scores=scores)
    assert held, printed
    assert scores is None or " agrees with " in printed
