name: chorales
slots_per_bar: 4
bars: null
min_count: 2
