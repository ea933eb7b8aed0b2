name: starter
path: null
url: null
sha256: null
# Tunes in other metres are left out. By default it is the commonest.
metre: null
slots_per_bar: null
# Each tune gives its last `bars` bars, or all of them, and with a `hop` also those that end every so many bars earlier.
bars: 16
hop: null
# Keep only tunes of exactly this many bars, or only this many training tunes.
only_bars: null
tunes: null
# Chords that occur less often stay out of the vocabulary.
min_count: 1
# The share to hold out, where the data marks no validation tunes.
validation: 0.15
