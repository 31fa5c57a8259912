"""Few-shot experts of images, which compare pixels and edges, and need no download."""
