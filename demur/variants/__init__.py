"""Faster ways to run a bundle's model: making and trying them, and choosing one to serve."""

from demur.variants.choosing import Chosen, Runner, candidates, choose, open_classifier

__all__ = ["Chosen", "Runner", "candidates", "choose", "open_classifier"]
