"""The few-shot classifier: each class explains an input by deforming its own examples.

    estimator.py    `ExpertClassifier`, the scikit-learn interface
    training.py     the same fit as a run of train.py
    kinds.py        chooses the kind of model that suits the input, and fits it
    classifier.py   the model that all kinds share: its examples, and a list of terms
    fitting.py      sets the terms' precisions and the limit for unknown inputs
    template.py     the term that all kinds have: a mixture of deformed examples
    sequences/, images/, photos/
                    one kind each, in experts.py, beside its further terms
    spotting/       finds the classes of a model of sequences in a continuous signal

Throughout, `exemplars` are the values of the stored examples, and `owners` has the number of each
one's class. Examples are stored in the order of their classes.
"""

from pplightning.methods.fewshot import kinds

__all__ = ["kinds"]
