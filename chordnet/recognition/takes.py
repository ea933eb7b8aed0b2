"""A rehearsal is several songs, with talk and tuning between them. Each has its own key, tempo and bars."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from chordnet.errors import remark
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid

# All in seconds.
_SHORTEST_PAUSE = 7.0  # Within a song, a rest or a held breath is shorter.
_SHORTEST_SONG = 15.0  # Of chords. Less is a false start, or someone trying a chord.
_NEIGHBOURHOOD = 4.0
_LEAST_CHORDS = 0.3  # The share of a neighbourhood that has chords where there is music. Speech is given a few.
_LEAST_BEATS = 3  # Or else its clear beats, as in a break for the drums.


def cuts(has_chord: Bool[np.ndarray, "time"], has_beat: Bool[np.ndarray, "time"], frame_seconds: float) -> list[int]:
    """Return the frame in the middle of each pause that has music on both sides."""
    window = np.ones(min(len(has_chord), round(_NEIGHBOURHOOD / frame_seconds)))
    among_chords = np.convolve(has_chord, window, "same") > _LEAST_CHORDS * len(window)
    among_beats = np.convolve(has_beat, window, "same") >= _LEAST_BEATS
    music = np.flatnonzero(has_chord & among_chords | has_beat & among_beats)
    pauses = np.flatnonzero(np.diff(music) * frame_seconds >= _SHORTEST_PAUSE)
    return ((music[pauses] + music[pauses + 1]) // 2).tolist()


def _seconds_of_chords(stretch: Annotation) -> float:
    return sum(segment.end - segment.start for segment in stretch if segment.chord)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def _extent(song: Annotation) -> str:
    chords = [segment for segment in song if segment.chord]
    return f"{_clock(chords[0].start)} to {_clock(chords[-1].end)}"


def _end_to_end(stretches: Sequence[Annotation]) -> tuple[Segment, ...]:
    """The two halves of a pause become one segment."""
    segments: list[Segment] = []
    for first, *rest in stretches:
        if segments and segments[-1].chord == first.chord:
            first = first._replace(start=segments.pop().start)
        segments += [first, *rest]
    return tuple(segments)


def joined(stretches: Sequence[Annotation]) -> Annotation:
    """Return the whole recording, with its ``songs``. Its own key and metre are those of the longest."""
    longest = max(stretches, key=_seconds_of_chords)
    whole = replace(longest, segments=_end_to_end(stretches))
    if longest.grid:
        beats = tuple(beat for stretch in stretches for beat in stretch.beats)
        downbeats = tuple(downbeat for stretch in stretches for downbeat in stretch.downbeats)
        whole = replace(whole, grid=BeatGrid(beats, downbeats, longest.grid.metre))
    songs = [stretch for stretch in stretches if stretch.grid and _seconds_of_chords(stretch) >= _SHORTEST_SONG]
    if not songs:
        return whole
    if len(songs) > 1:
        songs = [replace(song, title=f"{song.title} {number}".strip()) for number, song in enumerate(songs, 1)]
    counted = f"{len(songs)} songs" if len(songs) > 1 else "one song"
    remark(
        f"{whole.title or 'the recording'} has {counted} between pauses: {', '.join(map(_extent, songs))}; "
        "--start and --end choose another stretch"
    )
    return replace(whole, songs=tuple(songs))
