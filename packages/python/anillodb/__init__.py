"""A throw-away Anillo node for tests, which speaks CQL and the DynamoDB API."""

from ._node import AnilloError, Failure, Node
from ._process import NodeProcess, start

__all__ = ["AnilloError", "Failure", "Node", "NodeProcess", "start"]
