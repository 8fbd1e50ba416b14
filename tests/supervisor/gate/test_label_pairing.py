from ontolore.supervisor.gate.label_pairing import LabelInfo, Pairing, pair_labels


def make_label(*exact, broader=()):
    return LabelInfo(5, frozenset(exact), frozenset(broader))


ANGRY = make_label("a", broader=["bad"])
SAD = make_label("s", broader=["bad"])


def test_pair_labels_prefers_meaning_to_spelling():
    source = {"1": make_label("good"), "0": make_label("bad")}
    target = {"0": make_label("good"), "1": make_label("bad")}
    assert pair_labels(source, target) == Pairing({"1": "0", "0": "1"}, matched_count=2)


def test_pair_labels_does_not_count_spelling_as_match():
    source = {"Spam ": make_label("a"), "07": make_label("b")}
    target = {"spam": make_label("c"), "7": make_label("d")}
    assert pair_labels(source, target) == Pairing({"Spam ": "spam"}, matched_count=0)


def test_pair_labels_maps_narrower_labels_to_broader():
    pairing = pair_labels({"angry": ANGRY, "sad": SAD}, {"NEG": make_label("bad")})
    assert pairing.labels == {"angry": "NEG", "sad": "NEG"}


def test_pair_labels_maps_broader_label_only_if_unambiguous():
    source = {"NEG": make_label("bad")}
    assert pair_labels(source, {"angry": ANGRY}).labels == {"NEG": "angry"}
    assert pair_labels(source, {"angry": ANGRY, "sad": SAD}).labels == {}


def test_pair_labels_ignores_sibling_labels():
    assert pair_labels({"angry": ANGRY}, {"sad": SAD}).labels == {}


def test_pair_labels_breaks_tie_by_spelling():
    good = make_label("good")
    assert pair_labels({"fine": good}, {"ok": good, "Fine": good}).labels == {"fine": "Fine"}
