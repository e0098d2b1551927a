"""A pytest plugin for JAX's own tests: they treat Hilo as a CPU, so that those marked for CPUs run, at its tolerances."""

import jax
import jax._src.test_util  # Defines the option.

jax.config.update("jax_test_dut", "cpu")
