"""Matrix products, plain and quantised, and the operators that quantise."""
