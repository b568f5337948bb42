// libnnopbase.so: descriptors and executor handling. The wheel has no header for these.
#include <cstring>
#include <utility>

#include "executor.h"
#include "memory.h"

using namespace standin;

namespace {

// Returns null on failure, as the aclCreate functions do.
template <class F>
void* create(const Symbol& symbol, F make) {
    void* handle = nullptr;
    Entry{symbol} = [&](Call&) { handle = descriptors().add(make()); };
    return handle;
}

template <class T>
std::vector<T> array_of(const T* values, uint64_t count) {
    if (count) required(values, kNullPointer);
    return std::vector<T>(values, values + count);
}

template <class T>
Reals reals_of(const T* values, uint64_t count) {
    if (count) required(values, kNullPointer);
    return Reals(values, values + count);
}

template <class T>
void destroy(Handle handle) {
    if (!handle) return;
    descriptor_at<T>(handle, "the descriptor to destroy");
    Descriptor taken = descriptors().take(handle, "the descriptor to destroy");
    if (auto* list = std::get_if<List>(&taken))
        for (Handle member : list->members)
            if (member) descriptors().take(member, "a member of the list to destroy");
}

void check_view(const Tensor& tensor) {
    const Layout& layout = tensor.layout;
    bool negative = layout.offset < 0;
    for (size_t axis = 0; axis < layout.shape.size(); ++axis)
        negative |= layout.shape[axis] < 0 || layout.strides[axis] < 0;
    if (negative) reject(kInvalidParam, "bad_view", "a size, stride or offset is negative");
    if (layout.numel() == 0) return;

    int64_t reach = layout.offset + layout.span(), stored = product(layout.storage);
    if (reach > stored)
        reject(kInvalidParam, "bad_view",
               "the view reaches element " + std::to_string(reach) + " of a storage of " + std::to_string(stored));
    check_alignment(tensor.base, "a tensor's storage");
    if (tensor.base)  // a null address may be replaced through a repeatable executor
        require_allocation({tensor.base, tensor.base + bytes_of(layout.dtype, stored)}, kInvalidParam,
                           "a tensor's storage");
}

}  // namespace

#define CREATES(...)                      \
    static const Symbol symbol(__func__); \
    return create(symbol, [&]() -> Descriptor __VA_ARGS__)

extern "C" {

void* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype, const int64_t* strides, int64_t offset,
                      aclFormat format, const int64_t* storage, uint64_t storage_rank, void* data) {
    CREATES({
        Dims sizes = array_of(shape, rank);
        Tensor tensor{{dtype, sizes, strides ? array_of(strides, rank) : dense_strides(sizes),
                       storage ? array_of(storage, storage_rank) : sizes, offset, format},
                      reinterpret_cast<uint64_t>(data)};
        check_view(tensor);
        return tensor;
    });
}

void* aclCreateScalar(void* value, aclDataType dtype) {
    CREATES({
        if (!value || !item_size(dtype)) throw Failure{kInvalidParam, "The scalar is null or of an unknown type."};
        Scalar scalar{dtype};
        std::memcpy(scalar.bytes, value, item_size(dtype));
        return scalar;
    });
}

void* aclCreateIntArray(const int64_t* values, uint64_t count) { CREATES({ return array_of(values, count); }); }
void* aclCreateFloatArray(const float* values, uint64_t count) { CREATES({ return reals_of(values, count); }); }
void* aclCreateBoolArray(const bool* values, uint64_t count) { CREATES({ return reals_of(values, count); }); }

void* aclCreateTensorList(const Handle* items, uint64_t count) {
    CREATES({
        List list{array_of(items, count)};
        for (Handle member : list.members)
            if (member && std::exchange(descriptor_at<Tensor>(member, "a list's member").listed, true))
                reject(kInvalidParam, "bad_descriptor", "a tensor is put in a list twice");
        return list;
    });
}

void* aclCreateScalarList(const Handle* items, uint64_t count) { CREATES({ return List{array_of(items, count)}; }); }

int aclDestroyTensor(Handle handle) { STATUS_OF { destroy<Tensor>(handle); }; }
int aclDestroyScalar(Handle handle) { STATUS_OF { destroy<Scalar>(handle); }; }
int aclDestroyIntArray(Handle handle) { STATUS_OF { destroy<Dims>(handle); }; }
int aclDestroyFloatArray(Handle handle) { STATUS_OF { destroy<Reals>(handle); }; }
int aclDestroyBoolArray(Handle handle) { STATUS_OF { destroy<Reals>(handle); }; }
int aclDestroyTensorList(Handle handle) { STATUS_OF { destroy<List>(handle); }; }
int aclDestroyScalarList(Handle handle) { STATUS_OF { destroy<List>(handle); }; }

int aclGetViewShape(Handle tensor, int64_t** sizes, uint64_t* rank) {
    STATUS_OF {
        const Dims& shape = descriptor_at<Tensor>(tensor, "the tensor to ask").layout.shape;
        required(rank, kNullPointer) = shape.size();
        std::copy(shape.begin(), shape.end(), required(sizes, kNullPointer) = new int64_t[shape.size()]);
    };
}

int aclSetAclOpExecutorRepeatable(Handle executor) { STATUS_OF { make_repeatable(executor); }; }
int aclDestroyAclOpExecutor(Handle executor) { STATUS_OF { destroy_executor(executor); }; }

int aclSetTensorAddr(Handle executor, size_t index, Handle tensor, void* address) {
    STATUS_OF { set_address(executor, Among::kAll, index, tensor, address); };
}

int aclSetInputTensorAddr(Handle executor, size_t index, Handle tensor, void* address) {
    STATUS_OF { set_address(executor, Among::kInputs, index, tensor, address); };
}

int aclSetOutputTensorAddr(Handle executor, size_t index, Handle tensor, void* address) {
    STATUS_OF { set_address(executor, Among::kOutputs, index, tensor, address); };
}

int aclnnInit(const char*) { STATUS_OF{}; }
int aclnnFinalize() { STATUS_OF{}; }

}  // extern "C"
