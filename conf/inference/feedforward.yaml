# No inference: the class is read from the first guess.
steps: 0
