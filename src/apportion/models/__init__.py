"""Calling the user's model: batches, failures, workers, stored runs and progress."""

from apportion.models.calls import Row
from apportion.models.model import Model, ModelLike, as_model
from apportion.models.runner import Runner

__all__ = ["Model", "ModelLike", "Row", "Runner", "as_model"]
