# Every operator once in each form, small, in the first of its dtypes: what does this install run, and run right?
ops: all
dtypes: first
shapes: small
inplace: both
cases:
  - {op: QuantMatmulWeightNz, layout: contiguous+transposed}  # the only layout that a 310P has
