"""Operators, which delegate to `actions`. They import no third-party library, so registration cannot fail."""

from . import dimensions, drawing, driving, editing, files, jobs, lifting, populations, sun, training

CLASSES = tuple(
    operator_class
    for module in (files, editing, drawing, dimensions, populations, lifting, sun, jobs, training, driving)
    for operator_class in module.CLASSES
)
