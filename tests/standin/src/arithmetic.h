// What kernels compute. Values are widened to one of three domains (int64_t, double, Complex), and
// rounded to the kernel's own type wherever the device would round them.
#pragma once

#include <complex>
#include <functional>

#include "tensor.h"

namespace standin {

using Complex = std::complex<double>;

struct Operand {
    const Layout* layout;
    uint8_t* first;  // host bytes of the view's first element
};

using Arithmetic = std::function<void(const std::vector<Operand>& inputs, Operand out)>;

// Replaces a[i] by the result for a[i] and, if there is a second input, b[i].
template <class T>
using BlockFunction = std::function<void(T* a, const T* b, size_t count)>;

// Broadcasts one or two inputs to the output; inputs and results are rounded to `computed`.
template <class T>
Arithmetic blockwise(Dtype computed, BlockFunction<T> function);

template <class T, class F>
Arithmetic elementwise(Dtype computed, F function) {
    return blockwise<T>(computed, [function](T* a, const T* b, size_t count) {
        for (size_t i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
    });
}

Arithmetic converting_copy(Dtype from, Dtype to);
Arithmetic constant(Scalar value);  // already in the output's type
Arithmetic sum_to(Dims kept_shape);  // the input's shape, with 1 on each summed axis

template <class T>
T value_of(const Scalar& scalar);
Scalar convert(const Scalar& scalar, Dtype to);
Scalar scalar_of(double value, Dtype type);

// Moves the middle element far outside any tolerance.
void spoil_one_element(Operand out);

}  // namespace standin
