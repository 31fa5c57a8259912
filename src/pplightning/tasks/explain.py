"""task=explain: why one sample gets its class."""

from pplightning.registry import register
from pplightning.report.content import Findings
from pplightning.tasks.base import Context, Task
from pplightning.tasks.course import show_course


@register("explain")
class Explain(Task):
    def __init__(self, source: object) -> None:
        self.source = source

    def run(self, context: Context) -> Findings:
        model, sample = context.generative("explain"), context.pick(self.source)
        belief = model.explain(sample.x, trace=True)
        return Findings(pictures=show_course(context, belief, "explain", "Inference", every=2))
