"""Matrix products, plain and quantised, and the operators that quantise."""

NOTES = {
    "*Matmul* *MatMul* Mm Addmm Baddbmm": "The flops are 2 M N K for each product, "
    "without an addend or a scale. The layout contiguous+transposed is a weight that is stored as N by K.",
    "Matmul Mm BatchMatMul Addmm Baddbmm": "cube_math_type 0 keeps the dtype. 1 to 3 let float32 be "
    "multiplied in float16 or HF32, with 64 times the usual error; "
    "--impl torch has only 0. The families 910, 310P and 310B refuse float32 with 0 or 3.",
    "*WeightNz": "The weight is in NZ, which is the tiled format. A CPU or GPU gets an ordinary matrix.",
    "GroupedMatmul* DequantSwigluQuant": "spread is even, random as a gate routes, or skewed, "
    "where the n-th group has 1/n of the first one's rows. filled is the share of the rows that are in "
    "use. Only the weights of groups that have rows count as bytes.",
    "GroupedMatmul GroupedMatmulWeightNz": "It takes at most 1024 weights, "
    "and float32 only from A2 on. Before the 950, the axes that are stored last are at most 65,535. In "
    "int8 there is a scale for each row, and one for each column of each weight, and out is float16, "
    "bfloat16 or int32. group_list_type 0 lists the groups' ends, and 1 their sizes.",
    "GroupedMatmulWeightNz": "K and N are multiples of 16, and in int8 the one that is stored last is a "
    "multiple of 32.",
    "QuantMatmul*": "Each row and each column has a scale, and out is float16 or bfloat16. With static, "
    "the rows have none and there is an int32 bias.",
    "QuantMatmul": "float8_e4m3fn needs a 950, where mx gives each block of 32 a scale. The releases of "
    "torch_npu for CANN 8 take V4 for int8 even where V5 is installed.",
    "QuantMatmulWeightNz": "A 310P has only the layout contiguous+transposed, "
    "since its kernel misreads the other.",
    "WeightQuantBatchMatmul": "weight_dtype is int8 or int4, which is packed eight to an int32, "
    "so the axis that is stored last is a multiple of 8. group_size is 0 for a scale a column, "
    "or a multiple of 32 below K. On A2 and A3, K and N are at most 65,535.",
    "DynamicQuant": "It is symmetric. out is int8, or on a 950 an 8-bit float. On 310P and 910, "
    "the last axis is a multiple of 32 and there are no smooth scales.",
    "DynamicMxQuant": "Only a 950 has it. Blocks of 32 lie along the last axis, "
    "and scale_alg=1 rounds their scales up.",
}
