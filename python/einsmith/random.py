"""Samplers on a counter-based generator, and the gradients of their draws."""

from einsmith._native.random import *  # noqa: F403
