"""Kernels use LLVM's intrinsics, which must exist on other processors than this one.

This lowers each kernel that the process has loaded, so the more tests have run before it, the more it covers.
"""

import re
import sys

import numpy as np
import pytest
from llvmlite import binding
from numba.core.dispatcher import Dispatcher

from separatrix.blocks import DenseBlock, with_kernels


def lowered(library, triple):
    """The assembly of a compiled library's code for another processor."""
    machine = binding.Target.from_triple(triple).create_target_machine(opt=1)
    # The host's backend has already specialised Numba's reference counts, which are not ours to check.
    code = str(library._get_module_for_linking()).replace("@llvm.x86.atomic.", "@host.atomic.")
    assert "@llvm.x86." not in code
    module = binding.parse_assembly(re.sub(r' immarg|"target-(cpu|features)"="[^"]*"', "", code))
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    return machine.emit_assembly(module)


def loaded_kernels():
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("separatrix.")]
    return {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}


def test_kernels_lower_to_aarch64():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        binding.Target.from_triple("aarch64-linux-gnu")
    except RuntimeError:
        pytest.skip("this build of llvmlite has no AArch64 backend")
    block = with_kernels(DenseBlock(np.ones((9, 21), np.float32)))
    for outputs in (1, 3):
        block.transpose_times(block.times(np.ones((21, outputs))))
    versions = [next(iter(each.overloads.values())) for each in loaded_kernels() if each.overloads]
    assembly = "".join(lowered(version.library, "aarch64-linux-gnu") for version in versions)
    assert "fmla" in assembly  # vector arithmetic
    assert "prfm" in assembly  # prefetches
