"""The public functions, the rounds of planning and running, and the result that they return."""
