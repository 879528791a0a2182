"""A notebook's kernel names its environment."""

import os
from dataclasses import replace

from symgraph.environment.kernels import find_kernel
from symgraph.model.options import Options
from symgraph.python.scripts.script import Script


def with_kernel_of(script: Script | None, options: Options) -> Options:
    """`options` with the kernel's environment and variables, unless the user named another."""
    if script is None or options.prefix or options.exe or options.sysroot:
        return options
    kernel = find_kernel(script.kernel, os.environ)
    if kernel is None:
        return options
    variables = {**options.variables, **kernel.variables, **options.set_variables}
    return replace(options, prefix=kernel.prefix, variables=variables)
