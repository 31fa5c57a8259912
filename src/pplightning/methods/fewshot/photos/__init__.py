"""Few-shot experts of photographs, which add the features of a pretrained backbone."""
