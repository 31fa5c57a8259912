"""Plain torch modules. Importing this package registers them."""

from pplightning.networks import convolutional, head, recurrent, vgg

__all__ = ["convolutional", "head", "recurrent", "vgg"]
