#!/usr/bin/env python3
"""Builds the wheels, the npm package and the jar: for this machine, or from a release's binaries.

It needs Linux or macOS, Go, npm, Maven, and the Python packages in requirements.txt beside it.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The Linux binaries are static, so they suit any C library. Go needs macOS 12.
WHEEL_PLATFORMS = {
    "linux-amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux-arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin-amd64": "macosx_12_0_x86_64",
    "darwin-arm64": "macosx_12_0_arm64",
    "windows-amd64": "win_amd64",
    "windows-arm64": "win_arm64",
}


@dataclass
class Release:
    version: str
    binaries: dict[str, Path]  # by target, such as linux-amd64
    notices: Path

    def copy_licences(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / "LICENSE", folder / "LICENSE")
        shutil.copyfile(self.notices, folder / "THIRD-PARTY-NOTICES")

    def copy_binary(self, target: str, folder: Path) -> None:
        folder.mkdir(parents=True)
        copy = folder / ("anillo.exe" if target.startswith("windows") else "anillo")
        shutil.copyfile(self.binaries[target], copy)
        copy.chmod(0o755)


def read_goreleaser(dist: Path) -> Release:
    """Returns the release that GoReleaser has built into a folder."""
    version = json.loads((dist / "metadata.json").read_text())["version"]
    binaries = {
        f"{artifact['goos']}-{artifact['goarch']}": dist.parent / artifact["path"]
        for artifact in json.loads((dist / "artifacts.json").read_text())
        if artifact["type"] == "Binary" and artifact["extra"]["ID"] == "anillo"
    }
    if not binaries:
        sys.exit(f"{dist} holds no anillo binary")
    return Release(version, binaries, dist.parent / "generated" / "THIRD-PARTY-NOTICES")


def add_checksums(dist: Path, packages: Path) -> None:
    """Adds the packages to GoReleaser's checksum file, in place of any lines that it has for them."""
    (listing,) = dist.glob("*_checksums.txt")
    digests = {name: digest for digest, name in map(str.split, listing.read_text().splitlines())}
    digests |= {package.name: sha256(package) for package in packages.iterdir()}
    listing.write_text("".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())))


def sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def build_here(binary: Path | None, scratch: Path) -> Release:
    """Returns a release for this machine alone, and builds its binary unless that is given."""
    if binary is None:
        binary = scratch / "anillo"
        run(ROOT, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/anillo", CGO_ENABLED="0")
    target = "-".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], text=True).split())
    notices = scratch / "THIRD-PARTY-NOTICES"
    notices.write_bytes(subprocess.check_output([ROOT / "packaging" / "notices", "./cmd/anillo"], cwd=ROOT))
    return Release("0.0.0", {target: binary}, notices)


def python_version(version: str) -> str:
    """Spells a semantic version as PEP 440 does. A snapshot becomes a development release."""
    if re.fullmatch(r"[\d.]+(-(alpha|beta|rc)\.?\d*)?", version):
        return version
    release, rest = re.split(r"[-+]", version, maxsplit=1)
    return f"{release}.dev0+{re.sub(r'[^0-9A-Za-z]+', '.', rest)}"


def run(folder: Path, *command: str | Path, **variables: str) -> None:
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)


def build_python(release: Release, source: Path, out: Path) -> None:
    release.copy_licences(source)
    version = python_version(release.version)
    for target in release.binaries:
        release.copy_binary(target, source / "anillodb" / "bin")
        run(source, sys.executable, "-m", "hatchling", "build", "--target=wheel", PACKAGE_VERSION=version)
        (untagged,) = source.glob("dist/*.whl")
        tag = f"--platform-tag={WHEEL_PLATFORMS[target]}"
        run(source, sys.executable, "-m", "wheel", "tags", "--remove", tag, untagged)
        (wheel,) = source.glob("dist/*.whl")
        shutil.move(wheel, out / wheel.name)
        shutil.rmtree(source / "anillodb" / "bin")


def build_node(release: Release, source: Path, out: Path) -> None:
    release.copy_licences(source)
    for target in release.binaries:
        release.copy_binary(target, source / "bin" / target)
    run(source, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
    run(source, "npm", "exec", "--no", "tsc")
    run(source, "npm", "pkg", "set", f"version={release.version}")
    run(source, "npm", "pack", "--loglevel=warn", "--pack-destination", out)


def build_java(release: Release, source: Path, out: Path) -> None:
    resources = source / "src" / "main" / "resources"
    release.copy_licences(resources / "META-INF")
    for target, binary in release.binaries.items():
        folder = resources / "com" / "github" / "anillodb" / "bin" / target
        release.copy_binary(target, folder)
        (folder / "sha256").write_text(sha256(binary))
    # The jar carries its POM, from which install-file takes the version, so no property can stand for that.
    pom = source / "pom.xml"
    pom.write_text(pom.read_text().replace("<version>0.0.0</version>", f"<version>{release.version}</version>", 1))
    run(source, "mvn", "--quiet", "--batch-mode", "package")
    shutil.copy(source / "target" / f"anillodb-{release.version}.jar", out)


BUILDERS: dict[str, Callable[[Release, Path, Path], None]] = {
    "python": build_python,
    "node": build_node,
    "java": build_java,
}


def build(language: str, release: Release, scratch: Path, out: Path) -> None:
    """Builds in a copy of the source, which leaves the checkout clean."""
    leftovers = shutil.ignore_patterns("__pycache__", "node_modules", "lib", "target")
    source = shutil.copytree(ROOT / "packages" / language, scratch / language, ignore=leftovers)
    BUILDERS[language](release, source, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--release", type=Path, metavar="DIST", help="add to the release that GoReleaser has built")
    origin.add_argument("--binary", type=Path, help="take this machine's binary, in place of building it")
    parser.add_argument("--only", choices=BUILDERS, help="build one language's package")
    parser.add_argument("--out", type=Path, default=ROOT / "dist" / "packages", help="by default dist/packages")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        release = read_goreleaser(options.release.resolve()) if options.release else build_here(options.binary, scratch)
        languages = [options.only] if options.only else BUILDERS
        with ThreadPoolExecutor() as pool:
            builds = [pool.submit(build, language, release, scratch, options.out.resolve()) for language in languages]
        for finished in builds:
            finished.result()
    if options.release:
        add_checksums(options.release, options.out)


if __name__ == "__main__":
    main()
