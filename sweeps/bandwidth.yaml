# Sizes on both sides of the largest L2 (192 MiB), cold and warm: how near does each operator get to the roof?
ops: [Tanh, Sinh, Hardtanh, AddRelu]
dtypes: [float16, float32]
numel: 2^12..2^27
inplace: no
cache: both
