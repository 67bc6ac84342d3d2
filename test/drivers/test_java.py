"""Sessions of the Java driver and of Spring Data. They need a JDK and Maven."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import DRIVERS, Node


@pytest.fixture(scope="session")
def class_path(tmp_path_factory: pytest.TempPathFactory) -> str:
    classes = tmp_path_factory.mktemp("java")
    listing = classes / "class-path"
    resolve = ["mvn", "-q", "-B", "dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
    subprocess.run(resolve, cwd=DRIVERS / "java", check=True)
    path = os.pathsep.join([listing.read_text(), str(classes)])
    sources: list[Path] = sorted((DRIVERS / "java").glob("*.java"))
    lint = ["-Xlint:all", "-Werror"]
    subprocess.run(["javac", *lint, "-parameters", "-cp", path, "-d", classes, *sources], check=True)
    return path


@pytest.mark.parametrize("main", ["DriverSession", "SpringApplication"])
def test_java(node: Node, class_path: str, main: str) -> None:
    quick_start = "-XX:TieredStopAtLevel=1"
    subprocess.run(
        ["java", quick_start, "-cp", class_path, f"sessions.{main}", *node.arguments()], check=True, timeout=180
    )
