part: classify
compare: false  # also score a generative model before any update
