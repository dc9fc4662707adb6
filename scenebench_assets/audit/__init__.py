"""Is the training data what we think it is?"""

import lazy_loader

# The names are in __init__.pyi. A worker that scans files would take longer to import them all than to do its share.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
