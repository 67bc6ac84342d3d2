"""The fixtures anillo and anillo_session. Each pytest-xdist worker has a node of its own."""

from collections.abc import Iterator

import pytest

from . import AnilloError, Node, start


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("anillo_init", "files or folders of CQL, DynamoDB definitions and seed data", type="paths")
    parser.addini("anillo_init_params", "parameters of the templates, each as NAME=VALUE", type="linelist")
    parser.addini("anillo_init_keyspace", "the keyspace in which CQL scripts start")
    parser.addini("anillo_namespaces", "give each access key its own DynamoDB tables", type="bool", default=False)
    parser.addini("anillo_flags", "more flags of anillo test-node", type="args")


@pytest.fixture(scope="session")
def anillo_session(pytestconfig: pytest.Config) -> Iterator[Node]:
    """The session's Anillo node. What is done to it stays."""
    option = pytestconfig.getini
    params = [f"--init-param={param}" for param in option("anillo_init_params")]
    try:
        node = start(
            option("anillo_init"),
            init_keyspace=option("anillo_init_keyspace"),
            namespaces=option("anillo_namespaces"),
            flags=[*params, *option("anillo_flags")],
        )
    except AnilloError as error:
        raise pytest.fail.Exception(f"anillo: {error}", pytrace=False) from None
    with node:
        yield node


@pytest.fixture
def anillo(anillo_session: Node) -> Iterator[Node]:
    """The session's Anillo node. What the test does to it is undone."""
    with anillo_session.isolated():
        yield anillo_session
