part: nearest
distance: euclidean  # or dtw
