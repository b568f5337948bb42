// libacl_op_compiler.so and libhccl.so: options that torch_npu sets at start-up, and that change nothing here.
// aclGetCompileopt is left out, so torch_npu falls back on its own JIT default: on for 910 and 310P.
#include "call.h"

extern "C" int aclSetCompileopt(int, const char*) { STATUS_OF{}; }
extern "C" int HcclSetConfig(int, int) { STATUS_OF{}; }
