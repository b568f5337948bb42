// Descriptors, executors and the two phases of an aclnn call.
#pragma once

#include <initializer_list>
#include <variant>

#include "call.h"
#include "handles.h"
#include "tensor.h"

namespace standin {

struct Tensor {
    Layout layout;
    uint64_t base;  // of the storage
    bool edited = false;  // by a query, so that it no longer says what its maker meant
    bool listed = false;
};

using Reals = std::vector<double>;  // an array of floats or bools

struct List {
    std::vector<Handle> members;
};

using Descriptor = std::variant<Tensor, Scalar, Dims, Reals, List>;

Handles<Descriptor>& descriptors();

template <class T>
T& descriptor_at(Handle handle, const char* what) {
    if (!handle) throw Failure{kNullPointer, what + std::string(" is null.")};
    T* item = std::get_if<T>(&descriptors().at(handle, what));
    if (!item) reject(kInvalidParam, "bad_descriptor", what + std::string(" is a descriptor of another kind"));
    return *item;
}

struct Operator;

// One form of an operator in one library: a first phase, and the second that must launch its executors.
struct Api {
    Api(const char* op, const char* query_name, const char* launch_name, const char* prefix);

    const Operator* op;
    Symbol query, launch;
};

struct Request {
    std::initializer_list<Handle> tensors;  // inputs, then the output
    std::initializer_list<Handle> scalars = {};
    Handle integers = nullptr;
    const Scalar* implied = nullptr;  // a scalar that the operator's name stands for
    std::initializer_list<size_t> places = {};  // of `tensors` among the call's, where the order differs
};

int query(const Api& api, const Request& request, uint64_t* workspace_size, void** executor);
int launch(const Api& api, void* workspace, uint64_t workspace_size, Handle executor, Handle stream);

// What torch_npu tells CANN around each of its calls, to look plans up by a hash of its own arguments. A call
// that throws leaves it all as it is. op_cache.cpp and huge_mem.cpp in hicann/opbase.
struct TorchCall {
    bool keyed = false, in_arena = false;
    bool queried = false;  // a further query is not this call's
    uint64_t hash = 0;
    std::vector<uint64_t> storages;
};

TorchCall& torch_call();
bool caches_plans();
void* executor_by_torch_hash(uint64_t hash, uint64_t* workspace_size);

void make_repeatable(Handle executor);
void destroy_executor(Handle executor);

enum class Among { kAll, kInputs, kOutputs };
void set_address(Handle executor, Among among, size_t index, Handle tensor, void* address);

void check_alignment(uint64_t address, const char* what);

}  // namespace standin
