# @package _global_
defaults: [chm, _self_]
model: {kind: stacked, streams: [chroma, chm]}
# The folds that give the tree held-out predictions, the fewest frames in a leaf, and whether it learns in all keys.
stacking: {folds: 4, min_frames: 20, transposed: true}
