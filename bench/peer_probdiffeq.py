"""Times probdiffeq's dense filter on Burgers' equation, and prints its means as JSON."""

import argparse
import json
import time

import jax
import jax.numpy as jnp
from probdiffeq import ivpsolve, probdiffeq

VISCOSITY, END, STEPS, ORDER = 0.01, 1.5, 150, 2


def burgers_filter(cells: int) -> jax.stages.Wrapped:
    """From the initial values to the means and sds, with first-order linearisation."""
    spacing = 2 / cells

    def rate(inner: jax.Array, /, *, t: float) -> jax.Array:
        del t
        u = jnp.pad(inner, 1)
        diffusion = VISCOSITY * (u[2:] - 2 * inner + u[:-2]) / spacing**2
        return diffusion - (u[2:] ** 2 - u[:-2] ** 2) / (4 * spacing)

    ode = probdiffeq.ode(rate, jacobian=probdiffeq.jacobian_materialize())
    model = probdiffeq.state_space_model_dense()
    solver = probdiffeq.solver_mle(
        constraint=model.constraint_ode_ts1(ode), strategy=probdiffeq.strategy_filter()
    )

    def solve(initial: jax.Array) -> tuple[jax.Array, jax.Array]:
        derivatives, _ = probdiffeq.jetexpand_ode_unroll(num=ORDER)(ode, (initial,), t=0.0)
        solution = ivpsolve.solve_fixed_grid(solver=solver)(
            model.prior_wiener_integrated(derivatives), grid=jnp.linspace(0, END, STEPS + 1)
        )
        return solution.u.mean[0], solution.u.std[0]

    return jax.jit(solve)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=int)
    parser.add_argument("repeats", type=int)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    initial = -jnp.sin(jnp.pi * jnp.linspace(-1, 1, options.cells + 1)[1:-1])
    solve = burgers_filter(options.cells).lower(initial).compile()
    seconds = []
    for _ in range(options.repeats):
        started = time.perf_counter()
        mean, _sd = jax.block_until_ready(solve(initial))
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"seconds": seconds, "mean": mean.tolist()}))


if __name__ == "__main__":
    main()
