"""Calling the user's model: batches, failures, workers and progress."""

from apportion.models.model import Model, ModelLike, as_model
from apportion.models.row import Row
from apportion.models.runner import Runner

__all__ = ["Model", "ModelLike", "Row", "Runner", "as_model"]
