#include "tensor.h"

#include "status.h"

namespace standin {
namespace {

struct TypeInfo {
    Dtype type;
    uint64_t size;
    const char* name;
};

constexpr TypeInfo kTypes[] = {
    {ACL_FLOAT, 4, "DT_FLOAT"},   {ACL_FLOAT16, 2, "DT_FLOAT16"},     {ACL_BF16, 2, "DT_BFLOAT16"},
    {ACL_DOUBLE, 8, "DT_DOUBLE"}, {ACL_COMPLEX64, 8, "DT_COMPLEX64"}, {ACL_COMPLEX128, 16, "DT_COMPLEX128"},
    {ACL_INT8, 1, "DT_INT8"},     {ACL_UINT8, 1, "DT_UINT8"},         {ACL_INT16, 2, "DT_INT16"},
    {ACL_INT32, 4, "DT_INT32"},   {ACL_INT64, 8, "DT_INT64"},         {ACL_BOOL, 1, "DT_BOOL"},
    {ACL_UINT16, 2, "DT_UINT16"}, {ACL_UINT32, 4, "DT_UINT32"},       {ACL_UINT64, 8, "DT_UINT64"},
    {ACL_HIFLOAT8, 1, "DT_HIFLOAT8"},           {ACL_FLOAT8_E5M2, 1, "DT_FLOAT8_E5M2"},
    {ACL_FLOAT8_E4M3FN, 1, "DT_FLOAT8_E4M3FN"}, {ACL_FLOAT8_E8M0, 1, "DT_FLOAT8_E8M0"},
};

}  // namespace

uint64_t item_size(Dtype type) {
    for (const auto& info : kTypes)
        if (info.type == type) return info.size;
    return 0;
}

uint64_t bytes_of(Dtype type, uint64_t count) {
    bool half_byte = type == ACL_INT4 || type == ACL_FLOAT4_E2M1 || type == ACL_FLOAT4_E1M2;
    return half_byte ? (count + 1) / 2 : count * item_size(type);
}

std::string name_of(Dtype type) {
    for (const auto& info : kTypes)
        if (info.type == type) return info.name;
    return "dtype " + std::to_string(type);
}

std::string name_of(const Dims& shape) {
    std::string text;
    for (int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
    return "[" + text + "]";
}

bool castable(Dtype from, Dtype to) {
    if (among(from, kComplex) && !among(to, kComplex)) return false;
    if (among(from, kInexact) && among(to, kIntegral)) return false;
    return to != ACL_BOOL || from == ACL_BOOL;
}

Dtype promote(Dtype a, Dtype b) {
    if (a == b) return a;
    if (among(a, kFloats) && among(b, kFloats)) return ACL_FLOAT;
    if (among(a, kFloats) || among(b, kFloats)) return among(a, kFloats) ? a : b;
    if (item_size(a) == item_size(b)) return ACL_INT16;  // int8 with uint8
    return item_size(a) > item_size(b) ? a : b;
}

Dims broadcast(const Dims& a, const Dims& b) {
    Dims result = a.size() >= b.size() ? a : b;
    const Dims& shorter = a.size() >= b.size() ? b : a;
    auto size = result.end() - shorter.size();
    for (int64_t other : shorter) {
        if (*size == 1) *size = other;
        if (other != 1 && other != *size)
            throw Failure{kInvalidParam, "Shapes " + name_of(a) + " and " + name_of(b) + " cannot broadcast."};
        ++size;
    }
    return result;
}

Dims dense_strides(const Dims& shape) {
    Dims strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
    return strides;
}

int64_t product(const Dims& shape) {
    int64_t count = 1;
    for (int64_t size : shape) count *= size;
    return count;
}

Layout Layout::dense(Dtype dtype, const Dims& shape) {
    return {dtype, shape, dense_strides(shape), shape, 0, ACL_FORMAT_ND};
}

int64_t Layout::span() const {
    if (numel() == 0) return 0;
    if (format == ACL_FORMAT_FRACTAL_NZ) return product(storage);
    int64_t last = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
    return last + 1;
}

bool Layout::contiguous() const {
    int64_t expected = 1;
    for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis])
        if (shape[axis] != 1 && strides[axis] != expected) return false;
    return true;
}

}  // namespace standin
