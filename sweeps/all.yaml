# Every entry point once, small, in the first of its dtypes: what does this install run, and run right?
ops: all
dtypes: first
shapes: small
inplace: both
