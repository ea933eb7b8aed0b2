"""The commands for progressions, in Python. A model is a shipped name, a path or a loaded model; a chart is
text, a path, a LeadSheet or a Progression.
"""

import warnings
from pathlib import Path
from typing import Any

from chordnet import checkpoint
from chordnet.composing import filling, harmonising, reharmonising, sampling, scoring
from chordnet.composing.listening import melody_weights
from chordnet.composing.slots import Slotted
from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.models.melody import GENRES
from chordnet.models.protocol import ProgressionModel
from chordnet.reading import read, read_melody
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.sections import bars_asked_for

Model = str | Path | ProgressionModel
Chart = str | Path | LeadSheet | Progression
KeyName = str | Key | None
Bars = int | range | None


def _model(model: Model) -> ProgressionModel:
    opened = checkpoint.opened(model)
    if not isinstance(opened, ProgressionModel):
        raise ChordnetError("this needs a progression model, such as jazz, and was given a recogniser")
    return opened


def _key(key: KeyName) -> Key | None:
    return None if key is None else Key.parse(key)


def _slotted(chart: Chart, model: Model, key: KeyName, gaps: bool = False, temperature: float = 1.0) -> Slotted:
    sheet = read(chart).with_chords()
    if key and sheet.keyless:
        sheet = sheet.in_key(key)
    slotted = Slotted(_model(model).tempered(temperature), sheet if gaps else sheet.complete(), _key(key))
    between = [] if slotted.model.details else slotted.chart.between_slots(slotted.per_bar)
    if between:
        listed = ", ".join(f"{chord} in bar {bar}" for bar, chord in between[:5])
        if len(between) > 5:
            listed += ", ..."
        warnings.warn(f"the model does not hear chords between its slots: {listed}", ChordnetWarning, stacklevel=3)
    return slotted


def _melody(slotted: Slotted) -> filling.Melody:
    return melody_weights(checkpoint.opened("melody"), slotted) if slotted.sheet.has_melody else None


def sample(
    model: Model = "jazz",
    n: int = 1,
    *,
    bars: int | None = None,
    key: KeyName = "C",
    metre: str | Metre | None = None,
    form: str | None = None,
    ending: str = "tonic",
    temperature: float = 1.0,
    seed: int | None = None,
    style: str | None = None,
) -> list[LeadSheet]:
    """Return n new tunes, as lead sheets with their sections and repeats.

    ``form`` is ``"blues"``, ``"song"``, or letters such as ``"AABA"``, with 8 bars to a letter. With no form, a tune
    has 16 ``bars``. ``ending`` is ``"tonic"``, ``"turnaround"`` or ``"free"``, and ``style`` is ``"swing"``,
    ``"bossa"``, ``"ballad"`` or ``"waltz"``. A ``temperature`` below 1 is plainer, and above 1 stranger. The same
    ``seed`` gives the same tunes.
    """
    parsed_metre = Metre.parse(metre) if metre else None
    return sampling.sample(_model(model), n, bars, _key(key), parsed_metre, form, ending, temperature, seed, style)


def fill(
    chart: Chart,
    model: Model = "jazz",
    n: int = 1,
    *,
    key: KeyName = None,
    temperature: float = 1.0,
    seed: int | None = None,
) -> list[LeadSheet]:
    """Return n versions of a chart with its gaps filled. They are exact samples, given all its other chords.

    A gap is ``?``, ``D?``, ``?m7``, ``?/B`` or ``{Dm7,F6}``. The key is the chart's or is inferred, unless ``key``
    gives it.
    """
    slotted = _slotted(chart, model, key, True, temperature)
    return filling.fill(slotted, n, seed, _melody(slotted))


def likeliest(
    chart: Chart, model: Model = "jazz", top: int = 5, *, key: KeyName = None, temperature: float = 1.0
) -> list[filling.Choices]:
    """Return the ``top`` most probable chords for each open slot of a chart.

    Each result has a ``bar``, a ``beat`` and ``candidates``, and each of those has a ``chord`` and its ``probability``.
    """
    slotted = _slotted(chart, model, key, True, temperature)
    return filling.likeliest(slotted, top, _melody(slotted))


def score(chart: Chart, model: Model = "jazz", *, key: KeyName = None) -> scoring.Scored:
    """Return how likely a chart is, and how surprising each chord.

    The result has ``log_prob``, ``nll_per_slot`` and ``surprises``. Each of those has a ``bar``, a ``chord`` and its
    ``nats``.
    """
    return scoring.score(_slotted(chart, model, key))


def substitutes(
    chart: Chart,
    model: Model = "jazz",
    top: int = 5,
    *,
    bar: Bars = None,
    section: str | None = None,
    key: KeyName = None,
) -> list[reharmonising.Substitutes]:
    """Return the ``top`` replacements for each chord of a chart, of one ``section``, or of a ``bar`` or a range of
    them.

    Bars count from 1, as they are played. Each result has a ``bar``, a ``chord`` and the ``ranked`` replacements. Those
    have a ``chord``, a ``kind`` such as "tritone substitute", and the ``share`` that they are ranked by.
    """
    slotted = _slotted(chart, model, key)
    return reharmonising.substitutes(slotted, bars_asked_for(slotted.sheet, bar, section), top, _melody(slotted))


def reharmonize(
    chart: Chart,
    model: Model = "jazz",
    n: int = 1,
    *,
    amount: float = 0.3,
    bar: Bars = None,
    section: str | None = None,
    key: KeyName = None,
    seed: int | None = None,
) -> list[LeadSheet]:
    """Return n versions of a chart in which, on average, a share ``amount`` of the slots has another chord.

    ``section`` or ``bar`` keeps the changes to part of it, as for ``substitutes``. Repeats change alike, and the last
    chord stays.
    """
    slotted = _slotted(chart, model, key)
    return reharmonising.reharmonise(
        slotted, bars_asked_for(slotted.sheet, bar, section), amount, n, seed, _melody(slotted)
    )


def harmonize(
    melody: str | Path | LeadSheet,
    model: Model | None = None,
    n: int | None = None,
    *,
    key: KeyName = None,
    seed: int | None = None,
    replace: bool = False,
    device: str = "cpu",
) -> list[LeadSheet]:
    """Return a melody with its most probable chords or, given n or a seed, with exact samples.

    The melody is a MIDI, MusicXML or ABC file, or a sheet. The chords that it has already are kept, unless they are to
    be replaced. With no model, the shipped style that suits the melody is used, on ``device``.
    """
    if n is None and seed is not None:
        n = 1

    def shipped(genre: str) -> ProgressionModel:
        return _model(genre if device == "cpu" else checkpoint.load(genre, device))

    models = _model(model) if model else {genre: shipped(genre) for genre in GENRES}
    return harmonising.harmonise(models, checkpoint.opened("melody"), read_melody(melody), _key(key), n, seed, replace)


def show(chart: Chart) -> Any:
    """Return an object that Jupyter displays as a chart with a player."""
    from chordnet import writing
    from chordnet.display.notebook import View
    from chordnet.formats import audio

    sheet = read(chart)
    return View(sheet, audio.encode(writing.sound(sheet), writing.RATE, "mp3", "libmp3lame", 64_000))
