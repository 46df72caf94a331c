"""The classical methods at the level of arrays. Inputs are independent standard normal scores, except in `partial`."""
