"""A throw-away Anillo node for tests, which speaks CQL and the DynamoDB API."""

from ._node import AnilloError, Failure, Node
from ._process import BINARY, NodeProcess, start

__all__ = ["BINARY", "AnilloError", "Failure", "Node", "NodeProcess", "start"]
