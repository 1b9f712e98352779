"""The plant graph, its fitted model, and studies of it. The names in __init__.pyi load when first used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
