"""Many runs from one card, and the report that compares them."""
