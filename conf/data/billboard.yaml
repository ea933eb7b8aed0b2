name: billboard
hop: 8
min_count: 20
