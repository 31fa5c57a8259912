"""task=serve: a page to draw on and teach, and its API. docs/serving.md describes both."""

from pplightning.tasks.serve.task import Serve

__all__ = ["Serve"]
