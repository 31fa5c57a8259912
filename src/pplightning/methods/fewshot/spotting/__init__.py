"""Finding the gestures in a continuous signal. docs/spotting.md describes the method."""
