"""Fitted models, with their encoding, in forms that run without Python."""

from separatrix.exports.onnx_export import to_onnx
from separatrix.exports.sql_export import to_sql

__all__ = ["to_onnx", "to_sql"]
