"""Every setting of a run, with its type and its default. The files in ``conf`` give only what differs from these."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from chordnet.errors import ChordnetError

ADAMW = "torch.optim.AdamW"


def at_least(lowest: float, group: str, settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not value >= lowest:
            raise ChordnetError(f"{group}{name} must be a number from {lowest} up, not {value}")


@dataclass
class ChartData:
    name: str = "starter"
    path: str | None = None
    url: str | None = None  # Another source for a download, and its checksum.
    sha256: str | None = None
    metre: str | None = None  # Tunes in other metres are left out. By default it is the commonest.
    slots_per_bar: int | None = None
    bars: int | None = 16  # Each tune gives so many of its last bars, or all of them,
    hop: int | None = None  # and with a hop also those that end every so many bars earlier.
    whole: bool = False  # Each also gives itself whole and a short stretch, and all metres are kept.
    only_bars: int | None = None  # Keep only tunes of exactly this many bars,
    tunes: int | None = None  # or only this many training tunes.
    min_count: int = 1  # Chords that occur less often stay out of the vocabulary.
    validation: float = 0.15  # The share to hold out, where the data marks no validation tunes.

    def check(self) -> None:
        at_least(1, "data.", self, "slots_per_bar", "bars", "hop", "only_bars", "tunes", "min_count")


@dataclass
class AudioData:
    name: str = "audio"
    path: str | None = None  # A folder of recordings, with .lab files beside them, in a parallel tree,
    labels: str | None = None  # or here.
    labelled: bool = True
    clips: int = 40  # With no path, the package synthesises so many clips
    seconds: float = 15  # of this length.
    tracks: int | None = None  # Use only so many tracks.
    validation: float = 0.15  # The share to hold out, where no folder is named validation.
    frames: int = 1000  # An example's length,
    shuffle: bool = False  # whether it starts at a random place,
    equaliser: float = 0  # and the spread in dB of a random equaliser, which also detunes the bands a little.
    # The processes that fill the cache, by default one to a core; and that load batches, by default four on a card.
    workers: int | None = None

    def check(self) -> None:
        at_least(1, "data.", self, "clips", "seconds", "tracks", "frames")
        at_least(0, "data.", self, "equaliser", "workers")


@dataclass
class Em:
    name: str = "em"
    epochs: int = 60
    patience: int = 8  # Stop after so many epochs with no better validation loss.
    batch_size: int = 4096  # For all processes together.
    substitution_lr: float = 0.1  # Adam's step for log λ and logit ρ, taken once an epoch on the held-out tunes.

    def check(self) -> None:
        at_least(1, "optimizer.", self, "epochs", "patience", "batch_size")
        at_least(0, "optimizer.", self, "substitution_lr")


@dataclass
class Gradient(Em):
    name: str = "gradient"
    epochs: int = 100
    patience: int = 10
    batch_size: int = 64
    _target_: str = ADAMW
    lr: float = 0.05
    weight_decay: float = 0.0
    clip: float | None = None  # The largest norm of a gradient.
    anneal: bool = True  # With no scheduler: warm up briefly, and lower the rate along a cosine to the last step.
    options: dict[str, Any] = field(default_factory=dict)  # Any other key goes to the optimiser's constructor.

    def check(self) -> None:
        super().check()
        at_least(0, "optimizer.", self, "lr", "weight_decay", "clip")


@dataclass
class TrainerSettings:
    accelerator: str = "cpu"  # Or a device as torch names it, such as cuda:1.
    devices: Any = 1
    num_nodes: int = 1
    strategy: Any = "auto"
    precision: str = "32-true"
    enable_progress_bar: bool = True
    compile: bool = False  # Run the model through torch.compile.
    checkpoint_seconds: float = 300  # How often to save the state within an epoch.
    options: dict[str, Any] = field(default_factory=dict)  # Any other key goes to Lightning's Trainer.


@dataclass
class Stacking:
    folds: int = 4  # These give the tree predictions for tracks that the HMMs did not train on.
    min_frames: int = 20  # In a leaf.
    transposed: bool = True  # Whether the tree learns in all twelve keys.


@dataclass
class Config:
    """An experiment with settings of its own subclasses this, and lists in ``unused`` those that it ignores."""

    unused: ClassVar[tuple[str, ...]] = ()

    task: str = "fit"  # Or an experiment's module: one of chordnet.experiments, or any by its full name.
    seed: int = 0
    start_from: str | None = None  # A checkpoint or a shipped model to go on from, in place of the model group.
    freeze: list[str] = field(default_factory=list)  # Layers or parameters not to train, by name or by pattern.
    resume: bool = False  # What to do if the output folder already holds a run.
    overwrite: bool = False
    output: str = "runs"
    data: Any = None  # ChartData or AudioData.
    model: dict[str, Any] = field(default_factory=dict)  # A kind, and the arguments of its constructor.
    stacking: Stacking | None = None
    optimizer: Any = None  # Em or Gradient.
    scheduler: dict[str, Any] = field(default_factory=dict)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    logger: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise ChordnetError(f"the seed must be a whole number from 0 up, not {self.seed}")
        self.data.check()
        self.optimizer.check()

    def to_plain(self) -> dict[str, Any]:
        """Return the settings as a user would write them."""
        plain = asdict(self)
        for group in ("optimizer", "trainer"):
            plain[group].update(plain[group].pop("options", {}))
        return plain


# For experiments that take no steps through Lightning. Settings that only say how a run looks stay allowed.
NO_TRAINER = (
    "optimizer",
    "scheduler",
    "callbacks",
    "freeze",
    "trainer.precision",
    "trainer.compile",
    "trainer.options",
)
