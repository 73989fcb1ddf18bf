"""The perceptron's epoch, compiled."""

from separatrix.jit import ordered_kernel
from separatrix.optimize.perceptron_epoch import epoch

compiled_epoch = ordered_kernel(epoch)
