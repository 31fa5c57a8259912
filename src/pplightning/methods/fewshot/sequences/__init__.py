"""Few-shot experts of sequences, and the terms by which a class explains one."""
