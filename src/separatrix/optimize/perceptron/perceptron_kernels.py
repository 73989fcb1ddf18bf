"""The perceptron's epoch, compiled."""

from separatrix.blocks.jit import ordered_kernel
from separatrix.optimize.perceptron.epoch import epoch

compiled_epoch = ordered_kernel(epoch)
