// The aclnn entry points. Every operator library is linked from this file and exports its own share.
#include "executor.h"

using namespace standin;

#ifndef CALL_PREFIX
#define CALL_PREFIX ""
#endif

#define UNWRAP(...) __VA_ARGS__

// Defines both phases of aclnn<name>. The last arguments are the fields of a Request.
#define ACLNN(name, op, parameters, ...)                                                                  \
    static const Api& api_##name() {                                                                      \
        static const Api api(#op, "aclnn" #name "GetWorkspaceSize", "aclnn" #name, CALL_PREFIX);          \
        return api;                                                                                       \
    }                                                                                                     \
    extern "C" int aclnn##name##GetWorkspaceSize(UNWRAP parameters, uint64_t* size, void** executor) {    \
        return query(api_##name(), {__VA_ARGS__}, size, executor);                                        \
    }                                                                                                     \
    extern "C" int aclnn##name(void* workspace, uint64_t size, Handle executor, Handle stream) {          \
        return launch(api_##name(), workspace, size, executor, stream);                                   \
    }

#define UNARY(op)                                         \
    ACLNN(op, op, (Handle self, Handle out), {self, out}) \
    ACLNN(Inplace##op, op, (Handle self), {self, self})

UNARY(Tanh)
UNARY(Sinh)
UNARY(Sigmoid)
ACLNN(Hardtanh, Hardtanh, (Handle self, Handle low, Handle high, Handle out), {self, out}, {low, high})
ACLNN(InplaceHardtanh, Hardtanh, (Handle self, Handle low, Handle high), {self, self}, {low, high})
ACLNN(AddRelu, AddRelu, (Handle self, Handle other, Handle alpha, Handle out), {self, other, out}, {alpha})
ACLNN(InplaceAddRelu, AddRelu, (Handle self, Handle other, Handle alpha), {self, other, self}, {alpha})

static constexpr Scalar kZero{ACL_UINT8, {0}}, kOne{ACL_UINT8, {1}};

ACLNN(InplaceCopy, Copy, (Handle self, Handle source), {source, self}, {}, nullptr, nullptr, {1, 0})
ACLNN(Cast, Copy, (Handle self, aclDataType, Handle out), {self, out})
ACLNN(InplaceFillScalar, Fill, (Handle self, Handle value), {self}, {value})
ACLNN(InplaceZero, Fill, (Handle self), {self}, {}, nullptr, &kZero)
ACLNN(InplaceOne, Fill, (Handle self), {self}, {}, nullptr, &kOne)
ACLNN(ReduceSum, ReduceSum, (Handle self, Handle axes, bool, aclDataType, Handle out), {self, out}, {}, axes)
ACLNN(QuantMatmulWeightNz, QuantMatmul,
      (Handle x1, Handle x2, Handle x1_scale, Handle x2_scale, Handle, Handle, Handle, Handle, Handle, bool, bool,
       int64_t, Handle out),
      {x1, x2, x1_scale, x2_scale, out}, {}, nullptr, nullptr, {0, 1, 2, 3, 6})
