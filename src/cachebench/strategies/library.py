from cachebench.strategies.maf.library import maf

__all__ = ["maf"]
