// Data types, scalars and tensor layouts: what a descriptor says, apart from its address.
#pragma once

#include <acl/acl_base_rt.h>

#include <cstdint>
#include <string>
#include <vector>

namespace standin {

using Dtype = aclDataType;
using Dims = std::vector<int64_t>;
using DtypeSet = uint64_t;

constexpr DtypeSet bit(Dtype type) { return type >= 0 && type < 64 ? DtypeSet{1} << type : 0; }
constexpr bool among(Dtype type, DtypeSet set) { return bit(type) & set; }

constexpr DtypeSet kInts = bit(ACL_INT8) | bit(ACL_UINT8) | bit(ACL_INT16) | bit(ACL_INT32) | bit(ACL_INT64);
constexpr DtypeSet kIntegral = kInts | bit(ACL_BOOL);
constexpr DtypeSet kHalves = bit(ACL_FLOAT16) | bit(ACL_BF16);
constexpr DtypeSet kFloats = kHalves | bit(ACL_FLOAT);  // those that the AI Core computes in
constexpr DtypeSet kComplex = bit(ACL_COMPLEX64) | bit(ACL_COMPLEX128);
constexpr DtypeSet kInexact = kFloats | bit(ACL_DOUBLE) | kComplex;
constexpr DtypeSet kModelled = kIntegral | kInexact;

uint64_t item_size(Dtype type);  // 0 for a type that is not modelled
uint64_t bytes_of(Dtype type, uint64_t count);
std::string name_of(Dtype type);
std::string name_of(const Dims& shape);
bool castable(Dtype from, Dtype to);
Dtype promote(Dtype a, Dtype b);  // of kInts and kFloats
Dims broadcast(const Dims& a, const Dims& b);
Dims dense_strides(const Dims& shape);
int64_t product(const Dims& shape);

struct Scalar {
    Dtype dtype = ACL_DOUBLE;
    alignas(8) uint8_t bytes[16] = {};
};

struct Layout {
    Dtype dtype;
    Dims shape, strides, storage;
    int64_t offset;
    aclFormat format;

    static Layout dense(Dtype dtype, const Dims& shape);
    int64_t numel() const { return product(shape); }
    int64_t span() const;  // elements from the first to the last that the view reaches
    uint64_t span_bytes() const { return span() * item_size(dtype); }
    uint64_t offset_bytes() const { return offset * item_size(dtype); }
    bool contiguous() const;
};

}  // namespace standin
