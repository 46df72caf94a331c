"""Neural samplers. JAX is imported only when one is trained or drawn from."""
