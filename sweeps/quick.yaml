# A first look: the four core operators in both forms, from launch-bound to memory-bound sizes.
ops: [Tanh, Sinh, Hardtanh, AddRelu]
dtypes: [float16, bfloat16, float32]
numel: [2^8, 2^10, 2^12, 2^14, 2^16, 2^18, 2^20, 2^22]
inplace: both
