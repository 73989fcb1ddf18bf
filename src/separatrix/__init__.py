"""Linear classification that is right on raw data, says when no answer exists, and is fast.

The public interface is the names in ``__all__``. Every other module is private and may change.

>>> import separatrix as sx
>>> sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
['yes']
"""

import lazy_loader

# The names are listed in __init__.pyi. Each loads on first use, so importing the package costs milliseconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
