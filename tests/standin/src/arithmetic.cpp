#include "arithmetic.h"

#include <cstring>

namespace standin {
namespace {

constexpr size_t kBlock = 1024;

template <class To, class From>
To bit_cast(From value) {
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

struct Half {
    uint16_t bits;

    explicit Half(float value) {
        uint32_t wide = bit_cast<uint32_t>(value), magnitude = wide & 0x7fffffff;
        if (magnitude > 0x7f800000) {
            bits = 0x7e00;
        } else if (magnitude >= 0x47800000) {
            bits = 0x7c00;
        } else if (magnitude < 0x38800000) {  // subnormal: adding 0.5 rounds to a multiple of 2^-24
            bits = bit_cast<uint32_t>(std::fabs(value) + 0.5f) - 0x3f000000;
        } else {
            bits = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
        }
        bits |= (wide >> 16) & 0x8000;
    }

    operator float() const {
        uint32_t magnitude = bits & 0x7fff;
        float value = magnitude >= 0x7c00  ? bit_cast<float>(0x7f800000 | magnitude << 13)
                      : magnitude >= 0x400 ? bit_cast<float>((magnitude << 13) + 0x38000000)
                                           : magnitude * 0x1p-24f;
        return bit_cast<float>(bit_cast<uint32_t>(value) | uint32_t(bits & 0x8000) << 16);
    }
};

struct BFloat {
    uint16_t bits;

    explicit BFloat(float value) {
        uint32_t wide = bit_cast<uint32_t>(value);
        bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
    }
    operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

struct Bool {
    uint8_t bits;

    explicit Bool(double value) : bits(value != 0) {}
    operator int() const { return bits != 0; }
};

template <class T>
constexpr bool is_complex = std::is_same_v<T, Complex> || std::is_same_v<T, std::complex<float>>;

template <class To, class From>
To cast(From value) {
    if constexpr (is_complex<From> && is_complex<To>) {
        return To(value);
    } else if constexpr (is_complex<From>) {
        return cast<To>(value.real());
    } else if constexpr (std::is_class_v<From>) {
        return cast<To>(+value);
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        return To(std::fabs(value) < 0x1p63 ? int64_t(value) : INT64_MIN);
    } else {
        return To(value);
    }
}

// Calls `visit` with a null pointer to the C++ type that stores `type`.
template <class F>
void with_type(Dtype type, F visit) {
    switch (type) {
        case ACL_FLOAT: return visit((float*)nullptr);
        case ACL_FLOAT16: return visit((Half*)nullptr);
        case ACL_BF16: return visit((BFloat*)nullptr);
        case ACL_DOUBLE: return visit((double*)nullptr);
        case ACL_COMPLEX64: return visit((std::complex<float>*)nullptr);
        case ACL_COMPLEX128: return visit((Complex*)nullptr);
        case ACL_INT8: return visit((int8_t*)nullptr);
        case ACL_UINT8: return visit((uint8_t*)nullptr);
        case ACL_INT16: return visit((int16_t*)nullptr);
        case ACL_INT32: return visit((int32_t*)nullptr);
        case ACL_INT64: return visit((int64_t*)nullptr);
        case ACL_BOOL: return visit((Bool*)nullptr);
        default: std::abort();  // descriptors of other types are refused before they get here
    }
}

template <class T>
void gather(Dtype type, const uint8_t* first, const int64_t* at, T* values, size_t count) {
    with_type(type, [&](auto* tag) {
        auto* items = reinterpret_cast<const std::remove_pointer_t<decltype(tag)>*>(first);
        for (size_t i = 0; i < count; ++i) values[i] = cast<T>(items[at[i]]);
    });
}

template <class T>
void scatter(Dtype type, uint8_t* first, const int64_t* at, const T* values, size_t count) {
    with_type(type, [&](auto* tag) {
        using Item = std::remove_pointer_t<decltype(tag)>;
        for (size_t i = 0; i < count; ++i) reinterpret_cast<Item*>(first)[at[i]] = cast<Item>(values[i]);
    });
}

template <class T>
void round_to(Dtype type, T* values, size_t count) {
    with_type(type, [&](auto* tag) {
        using Item = std::remove_pointer_t<decltype(tag)>;
        for (size_t i = 0; i < count; ++i) values[i] = cast<T>(cast<Item>(values[i]));
    });
}

// Yields the element offsets of a view, broadcast to `shape`, in row-major order.
class Walk {
public:
    Walk(const Layout& layout, const Dims& shape)
        : shape_(shape), strides_(shape.size()), index_(shape.size()),
          dense_(layout.contiguous() && layout.numel() == product(shape)) {
        size_t skipped = shape.size() - layout.shape.size();
        for (size_t axis = 0; axis < layout.shape.size(); ++axis)
            if (layout.shape[axis] != 1) strides_[skipped + axis] = layout.strides[axis];
    }

    const int64_t* next(size_t count) {
        for (size_t i = 0; i < count; ++i) {
            offsets_[i] = offset_;
            dense_ ? void(++offset_) : step();
        }
        return offsets_;
    }

private:
    void step() {
        for (size_t axis = shape_.size(); axis-- > 0;) {
            offset_ += strides_[axis];
            if (++index_[axis] < shape_[axis]) return;
            offset_ -= strides_[axis] * shape_[axis];
            index_[axis] = 0;
        }
    }

    Dims shape_, strides_, index_;
    bool dense_;
    int64_t offset_ = 0, offsets_[kBlock];
};

template <class F>
void in_blocks(int64_t total, F visit) {
    for (int64_t done = 0; done < total; done += kBlock) visit(std::min<size_t>(kBlock, total - done));
}

void copy_items(Operand from, Operand to) {
    Walk source(*from.layout, to.layout->shape), target(*to.layout, to.layout->shape);
    uint64_t size = item_size(to.layout->dtype);
    in_blocks(to.layout->numel(), [&](size_t count) {
        const int64_t *read = source.next(count), *write = target.next(count);
        for (size_t i = 0; i < count; ++i)
            std::memcpy(to.first + write[i] * size, from.first + read[i] * size, size);
    });
}

template <class T>
Scalar store(T value, Dtype type) {
    Scalar scalar{type};
    int64_t at = 0;
    scatter(type, scalar.bytes, &at, &value, 1);
    return scalar;
}

}  // namespace

template <class T>
Arithmetic blockwise(Dtype computed, BlockFunction<T> function) {
    return [=](const std::vector<Operand>& inputs, Operand out) {
        const Dims& shape = out.layout->shape;
        std::vector<Walk> sources;
        for (const auto& input : inputs) sources.emplace_back(*input.layout, shape);
        Walk target(*out.layout, shape);
        T values[2][kBlock] = {};
        in_blocks(product(shape), [&](size_t count) {
            for (size_t i = 0; i < inputs.size(); ++i) {
                Dtype type = inputs[i].layout->dtype;
                gather(type, inputs[i].first, sources[i].next(count), values[i], count);
                if (type != computed) round_to(computed, values[i], count);
            }
            function(values[0], values[1], count);
            if (out.layout->dtype != computed) round_to(computed, values[0], count);
            scatter(out.layout->dtype, out.first, target.next(count), values[0], count);
        });
    };
}

template <class T>
T value_of(const Scalar& scalar) {
    T value;
    int64_t at = 0;
    gather(scalar.dtype, scalar.bytes, &at, &value, 1);
    return value;
}

template Arithmetic blockwise(Dtype, BlockFunction<int64_t>);
template Arithmetic blockwise(Dtype, BlockFunction<double>);
template Arithmetic blockwise(Dtype, BlockFunction<Complex>);
template int64_t value_of(const Scalar&);
template double value_of(const Scalar&);

Arithmetic converting_copy(Dtype from, Dtype to) {
    if (from == to) return [](const std::vector<Operand>& inputs, Operand out) { copy_items(inputs[0], out); };
    auto keep = [](auto value, auto) { return value; };
    if (among(from, kIntegral)) return elementwise<int64_t>(from, keep);
    return among(from, kComplex) ? elementwise<Complex>(from, keep) : elementwise<double>(from, keep);
}

Arithmetic constant(Scalar value) {
    return [value](const std::vector<Operand>&, Operand out) mutable {
        Layout single = Layout::dense(value.dtype, {});
        copy_items({&single, value.bytes}, out);
    };
}

Arithmetic sum_to(Dims kept_shape) {
    return [kept_shape](const std::vector<Operand>& inputs, Operand out) {
        const Layout& in = *inputs[0].layout;
        std::vector<double> sums(product(kept_shape));
        Walk source(in, in.shape), bins(Layout::dense(ACL_DOUBLE, kept_shape), in.shape);
        double values[kBlock];
        in_blocks(in.numel(), [&](size_t count) {
            gather(in.dtype, inputs[0].first, source.next(count), values, count);
            const int64_t* bin = bins.next(count);
            for (size_t i = 0; i < count; ++i) sums[bin[i]] += values[i];
        });
        Layout dense = Layout::dense(ACL_DOUBLE, out.layout->shape);
        converting_copy(ACL_DOUBLE, out.layout->dtype)({{&dense, reinterpret_cast<uint8_t*>(sums.data())}}, out);
    };
}

Scalar convert(const Scalar& scalar, Dtype to) {
    return among(scalar.dtype, kIntegral) ? store(value_of<int64_t>(scalar), to)
                                          : store(value_of<Complex>(scalar), to);
}

Scalar scalar_of(double value, Dtype type) { return store(value, type); }

void spoil_one_element(Operand out) {
    const Layout& layout = *out.layout;
    int64_t at = 0, index = layout.numel() / 2;
    for (size_t axis = layout.shape.size(); axis-- > 0; index /= layout.shape[axis])
        at += index % layout.shape[axis] * layout.strides[axis];
    double value;
    gather(layout.dtype, out.first, &at, &value, 1);
    value = std::fabs(value) < 32 && layout.dtype != ACL_BOOL ? 100 : !value;
    scatter(layout.dtype, out.first, &at, &value, 1);
}

}  // namespace standin
