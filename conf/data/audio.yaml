name: audio
# A folder of audio, with .lab files beside it, in a parallel tree, or under `labels`.
path: null
labels: null
labelled: true
# With no path, the package synthesises this many clips.
clips: 40
seconds: 15
# Use only so many tracks.
tracks: null
validation: 0.15
# An example's length, whether it starts at a random place, and the spread in dB of a random equaliser.
# With an equaliser, the bands are also detuned a little.
frames: 1000
shuffle: false
equaliser: 0
