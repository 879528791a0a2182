"""Finds how an image starts, from its config or from Apptainer's start-up scripts."""

import os
import re
from dataclasses import replace

from symgraph.environment.expansion import expand
from symgraph.environment.images.command import CommandReader
from symgraph.environment.images.image import ContainerImage

_APPTAINER = "/.singularity.d"
# Apptainer's own scripts only apply the options of its command line.
_OWN_SCRIPTS = ("01-base.sh", "94-appsbase.sh", "95-apps.sh", "99-base.sh", "99-runtimevars.sh")
_DOCKERFILE_COMMAND = re.compile(r"^OCI_(?:ENTRYPOINT|CMD)=(.*)$", re.MULTILINE)


def started(image: ContainerImage) -> ContainerImage:
    """`image` with the programs that it starts, and the variables that are set for them."""
    disk, reader = image.filesystem, CommandReader(image)
    if image.command or not disk.is_dir(_APPTAINER):
        return reader.follow(image.command)
    for name, entry in disk.entries(f"{_APPTAINER}/env").items():
        if name.endswith(".sh") and name not in _OWN_SCRIPTS:
            reader.source(entry.path, reader.shell)
    image = reader.follow(_apptainer_command(image))
    # Apptainer runs a shell by default, and `apptainer exec` skips the runscript.
    return replace(
        image, command=image.command if image.has_known_program else (), failed_starts=()
    )


def _apptainer_command(image: ContainerImage) -> list[str]:
    path, disk = f"{_APPTAINER}/runscript", image.filesystem
    if not disk.is_file(path):
        return []
    with disk.open(path) as file:
        parts = _DOCKERFILE_COMMAND.findall(os.fsdecode(file.read(1 << 16)))
    if not parts:
        return [path]
    return ["/bin/sh", "-c", " ".join(expand(part, {}) or "" for part in parts)]
