# The model's own inference. These settings change it where they are not null.
steps: null
tolerance: null
