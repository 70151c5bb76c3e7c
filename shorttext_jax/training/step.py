"""Taking one training step: with `jit` on one device, or with `pmap` on several."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import jax_utils

from shorttext_jax.training.task import Batch, Params, Task, Term

_AXIS = "devices"


class Stepper:
    """Holds the parameters and the optimiser's state on the devices, and updates them."""

    def __init__(self, task: Task, state: dict[str, Any]) -> None:
        self.devices = jax.device_count()  # of all processes
        self._task = task
        processes = np.array([device.process_index for device in jax.devices()])
        self._is_local = np.sort(processes) == jax.process_index()  # for each device
        if self.devices == 1:
            self._update = jax.jit(self._pure_update, donate_argnums=0, keep_unused=True)
            # Each gradient is written over the last, since new memory is slow to get on a CPU.
            state = state | {"gradient": state["params"]}
            # A copy, since donation would otherwise delete the caller's arrays.
            self._state = jax.tree.map(jnp.array, state)
            self._constants = jax.device_put(task.constants)
        else:
            in_axes = (0, 0, 0, None, None)
            self._update = jax.pmap(self._pure_update, _AXIS, in_axes=in_axes, donate_argnums=0)
            self._state, self._constants = jax_utils.replicate((state, task.constants))

    @property
    def can_save(self) -> bool:
        """Says whether a checkpoint can be taken now without changing the final result."""
        return True

    def step(self, rows: np.ndarray, batch: Batch, number: int) -> dict[str, Term]:
        """Takes update `number`, and returns the loss terms from before it."""
        share = -(-self._task.batch_size // self.devices)

        def spread(values: np.ndarray) -> np.ndarray:
            padding = np.zeros((share * self.devices - len(rows), *values.shape[1:]), values.dtype)
            values = np.concatenate([values, padding])
            if self.devices == 1:
                return values
            return values.reshape(-1, share, *values.shape[1:])[self._is_local]

        batch = jax.tree.map(spread, batch | {"row": rows, "mask": np.ones(len(rows), bool)})
        # The seed is an argument, so that one compiled step serves every seed.
        seed = self._task.seed
        self._state, terms = self._update(self._state, self._constants, batch, seed, number)
        return self._to_host(terms)

    def params(self) -> Params:
        return self._to_host(self._state["params"])

    def state(self) -> dict[str, Any]:
        return self._to_host({part: self._state[part] for part in ("params", "optimizer")})

    def _to_host(self, tree: Any) -> Any:
        # On a CPU, device_get gives a view of memory that the next update would reuse.
        if self.devices == 1:
            return jax.tree.map(np.array, tree)
        return jax.tree.map(
            lambda leaf: np.array(leaf.addressable_data(0)).reshape(leaf.shape[1:]), tree
        )

    def _across_devices(self, tree: Any) -> Any:
        return jax.lax.psum(tree, _AXIS) if self.devices > 1 else tree

    def _pure_update(
        self,
        state: dict[str, Any],
        constants: Any,
        batch: Batch,
        seed: jax.Array,
        number: jax.Array,
    ) -> tuple[dict[str, Any], dict[str, Term]]:
        task = self._task
        key = jax.random.fold_in(jax.random.key(seed), number)

        def loss_on_this_device(params: Params) -> tuple[jax.Array, dict[str, Term]]:
            terms = task.loss(params, constants, batch, key)
            shares = [
                task.weights[name] * term.total / jnp.maximum(self._across_devices(term.rows), 1)
                for name, term in terms.items()
            ]
            return jnp.sum(jnp.stack(shares)), terms

        gradient, terms = self._across_devices(
            jax.grad(loss_on_this_device, has_aux=True)(state["params"])
        )
        updates, optimizer = task.optimizer.update(gradient, state["optimizer"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        updated = {"params": params, "optimizer": optimizer, "gradient": gradient}
        return {part: updated[part] for part in state}, terms
