"""The CPU kernel for the thesis's decoder, which belief updates spend nearly all their time in."""
