"""A row of scores, in a doctor's words. They are chosen by the row's own values, so they agree with the worklist."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvi_batch.clinical import FOR_WHAT_IT_SHOWS, SEVERITIES, Concept, Reason, Status, Urgency, are_severities
from cvi_batch.methods.base import Prediction
from cvi_batch.report.words import listed, share_in_words

type Row = Mapping[str, Any]


class Finding(NamedTuple):
    words: str
    ceap: str


# The clinical classes of CEAP, as the authors of the training photos gave them. Their paper marks oedema with
# pigmentation and calls both severe, though CEAP has it as C3, so no finding stands for oedema alone.
FINDINGS = {
    Concept.RETICULAR: Finding("reticular or spider veins", "C1"),
    Concept.VARICOSE: Finding("varicose veins", "C2"),
    Concept.PIGMENTATION: Finding("skin changes such as pigmentation", "C4"),
    Concept.ULCER: Finding("an ulcer", "C5 if healed, or C6 if open"),
}
GRADES = {
    "mild": "Mild is CEAP C0 and C1: nothing worse than reticular or spider veins.",
    "moderate": "Moderate is CEAP C2 and C3: varicose veins, without skin changes.",
    "severe": "Severe is CEAP C4 to C6: skin changes, or a healed or open ulcer.",
}
URGENCIES = {
    Urgency.ULCER: "Signs of an ulcer put a photo first on the worklist, whatever its grade.",
    Urgency.SEVERE: "A severe grade comes next after suspected ulcers on the worklist.",
    Urgency.REVIEW: "Until a person has looked, it comes next after the severe photos on the worklist.",
    Urgency.RETAKE: "It goes on the list of retakes.",
    Urgency.MODERATE: "It comes after the alarms, reviews and retakes on the worklist.",
    Urgency.MILD: "It comes last on the worklist.",
    None: "That is no severity, so the photo has no urgency.",
}
ADVICE = {
    Reason.POSSIBLE_ULCER: "Enlarge the photo, and examine the leg if what is outlined could be a wound.",
    Reason.POSSIBLY_SEVERE: "Look for pigmentation, eczema, hardened skin or a scar, above all near the ankle.",
    Reason.CLOSE_CALL: "Look at the photo, and choose between them.",
    Reason.UNFAMILIAR: "Do not rely on the grade. Judge the photo yourself.",
    Reason.BANDAGED: "Ask what is under it, or see the leg uncovered.",
    Reason.TATTOO: "Look closely at the inked skin.",
    Reason.DARKER_SKIN: "Compare the skin near the ankle with that higher up, or with the other leg.",
}


def explanation(row: Row, classes: Sequence[str], faint: Collection[Concept] = ()) -> dict[str, str]:
    """Paragraphs, by their headings. `classes` are the model's, and `faint` is from `faint_findings`."""
    if not row["label"]:
        paragraphs = {"Why there is no grade": _refusal(row), "What to do": _after_refusal(row)}
    else:
        paragraphs = {
            "What was seen": _seen(row, faint),
            "Why this grade": _grade(row, classes),
            "Why a person should look": _doubt(row),
            "What the model cannot tell": _limits(row, classes),
        }
    return {heading: " ".join(sentences) for heading, sentences in paragraphs.items() if sentences}


def faint_findings(prediction: Prediction) -> set[Concept]:
    """Those that won no patch. Their strongest patches stand for them, so their share is no measure of extent."""
    if prediction.concepts is None or prediction.counted is None:
        return set()
    faint = set()
    for concept in FINDINGS:
        evidence = prediction.concepts[0][prediction.counted[0] == concept]
        if concept is Concept.PIGMENTATION:  # signs too weak to be an ulcer count as this
            evidence = np.column_stack([evidence[:, :concept], evidence[:, concept:].sum(1)])
        if len(evidence) and concept not in evidence.argmax(1):
            faint.add(concept)
    return faint


def _seen(row: Row, faint: Collection[Concept]) -> list[str]:
    """The worst finding leads, even where it is only a suspicion under a milder grade."""
    if not row.get("band"):
        return ["This model judges the photo as a whole, and names no findings."]
    worst_first = [concept for concept in reversed(FINDINGS) if row[f"share_{concept.word}"]]
    if not worst_first:
        return ["In the skin in view, no sign of venous disease was strong enough to count. That suggests CEAP C0."]

    def extent(concept: Concept) -> str:
        return "in no one clear place" if concept in faint else f"on {share_in_words(row[f'share_{concept.word}'])}"

    worst, *lesser = worst_first
    words, ceap = FINDINGS[worst]
    if worst in faint:
        sentences = [f"There are faint or scattered signs of {words}. The outlines mark only the likeliest places."]
    else:
        sentences = [f"There are signs of {words} {extent(worst)} of the skin in view."]
    if worst.word == row["band"]:
        sentences.append(f"That suggests CEAP {ceap}.")
    else:
        sentences.append(f"They were not enough to decide the grade, but would mean CEAP {ceap}.")
    if lesser:
        others = (f"{FINDINGS[concept].words} ({FINDINGS[concept].ceap}) {extent(concept)}" for concept in lesser)
        sentences.append(f"Also seen: {listed(others)}.")
    return sentences


def _grade(row: Row, classes: Sequence[str]) -> list[str]:
    label = row["label"]
    if any(f"p_{name}" not in row for name in classes):  # they are combinations of labels
        sentences = [f"The model weighs each label by itself, and “{label}” fits their probabilities best."]
    elif not are_severities(classes):
        sentences = [f"The model finds “{label}” the likeliest of its classes, at {_chance(row, label)}."]
    else:
        sentences = [f"Over the whole photo, {label} is the likeliest grade, at {_chance(row, label)}.", GRADES[label]]
    return [*sentences, URGENCIES[row["urgency"]]]


def _doubt(row: Row) -> list[str]:
    if row["status"] != Status.REVIEW:
        return []
    sentences = [row["message"]]
    if row["reason"] == Reason.POSSIBLY_SEVERE:
        sentences.append(f"The model gives severe {_chance(row, 'severe')}.")
    elif row["reason"] == Reason.CLOSE_CALL:
        names = (name.removeprefix("p_") for name in row if name.startswith("p_"))
        likeliest = sorted(names, key=lambda name: -row[f"p_{name}"])[:2]
        sentences.append(f"They are {listed(f'{name} at {_chance(row, name)}' for name in likeliest)}.")
    return [*sentences, ADVICE.get(row["reason"], "Judge the photo yourself.")]


def _limits(row: Row, classes: Sequence[str]) -> list[str]:
    sentences = []
    if not are_severities(classes):
        sentences.append("It chooses among the classes that it was taught, even for a photo that fits none of them.")
    elif missing := [severity for severity in SEVERITIES if severity not in classes]:
        sentences.append(f"It was never taught {listed(missing, 'or')}, so it cannot give that grade to any leg.")
    if row.get("share_ulcer"):
        sentences.append("It cannot tell a healed ulcer from an open one, nor a venous ulcer from any other wound.")
    elif row.get("share_pigmentation"):
        sentences.append("It cannot tell skin changes from each other or from swelling, nor what caused them.")
    elif row.get("band"):
        sentences.append("It can miss faint skin changes and small wounds.")
    elif are_severities(classes):
        sentences.append("It does not look for ulcers as such, so its grade rules none out.")
    if row.get("band") or are_severities(classes):
        sentences.append("It does not measure oedema (C3), and knows nothing of symptoms, reflux or skin out of view.")
    return sentences


def _refusal(row: Row) -> list[str]:
    return [row["message"], "Nothing was judged, so this is not a normal result."]


def _after_refusal(row: Row) -> list[str]:
    if row["status"] == Status.FAILED:
        advice = "The file may be sound. Mend the cause and try again, as a nightly run does by itself."
    elif row["reason"] in FOR_WHAT_IT_SHOWS:
        advice = "Look at the photo yourself, since it may still show a wound. If it cannot be judged, ask for another."
    else:
        advice = "Ask for the photo again."
    return [advice, URGENCIES[row["urgency"]]]


def _chance(row: Row, name: str) -> str:
    return share_in_words(row[f"p_{name}"])
