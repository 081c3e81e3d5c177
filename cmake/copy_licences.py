"""Copies the licences of the conda packages that own the given files: ENVIRONMENT DESTINATION FILE..."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any


def copy_texts(package: dict[str, Any], environment: Path, destination: Path) -> None:
    # Most packages leave their texts in conda's package cache, and a few install them.
    cached = Path(package["extracted_package_dir"]) / "info/licenses"
    installed = [environment / file for file in package["files"] if file.startswith("share/licenses/")]
    texts = [text for text in [*cached.glob("*"), *installed] if text.is_file()]
    if not texts:
        print(f"warning: the licence text of {package['name']} is no longer in {cached}", file=sys.stderr)
    for text in texts:
        (destination / package["name"]).mkdir(exist_ok=True)
        shutil.copyfile(text, destination / package["name"] / text.name)


def main() -> None:
    environment, destination, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    used = {str(file.relative_to(environment)) for file in files}
    destination.mkdir(parents=True, exist_ok=True)
    index = []
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_bytes())
        if not used.isdisjoint(package["files"]):
            copy_texts(package, environment, destination)
            index.append(f"{package['name']} {package['version']}: {package['license']}\n")
    (destination / "index.txt").write_text("".join(index))


if __name__ == "__main__":
    main()
