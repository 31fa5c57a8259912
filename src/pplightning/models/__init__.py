"""What all trained models share: their interface and their file format. Needs no Lightning."""
