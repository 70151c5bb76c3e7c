"""Many runs, and the tables and plots that compare them."""
