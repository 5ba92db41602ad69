"""The selector, the SVMs and the encoders as scikit-learn estimators, and the groups to cross-validate them by.

Each checks its input and calls the code that the methods use. Nothing in the product imports this package.
"""

from cvi_batch.estimators.encoders import BagOfWords, FisherVector, Vlad
from cvi_batch.estimators.groups import patient_groups
from cvi_batch.estimators.ordinal import OrdinalSvm
from cvi_batch.estimators.svm import CalibratedSvm
from cvi_batch.learning.selection import HighOrderSelector

__all__ = ["BagOfWords", "CalibratedSvm", "FisherVector", "HighOrderSelector", "OrdinalSvm", "Vlad", "patient_groups"]
